import rcompare from 'semver/functions/rcompare.js';
import type { Entry } from './choice.ts';
import type { Findings } from './folders/findings.ts';
import { versionsOf, type RolloutState } from './rollout-state.ts';

/** The folders' versions and the stored ones together, by id: unknown versions first, then from the highest. */
export function mergeEntries(found: Findings, state: RolloutState): Map<string, Entry[]> {
  const byId = new Map<string, Entry[]>();
  const put = (entry: Entry): void => {
    const others = byId.get(entry.id)?.filter(({ version }) => version !== entry.version);
    byId.set(entry.id, others ? [...others, entry] : [entry]);
  };
  for (const { id, version } of found.broken) put({ id, version, skill: undefined, record: undefined });
  for (const skill of found.skills) put({ id: skill.id, version: skill.version, skill, record: undefined });
  for (const record of state.versions) {
    const { id, version } = record;
    const inFolder = byId.get(id)?.find((entry) => entry.version === version);
    const release = state.releases.get(id);
    const isKept = record.origin === 'published' || (release && versionsOf(release).includes(version));
    const own = record.origin === 'folder' ? inFolder?.skill : undefined;
    if (inFolder || isKept)
      put({ id, version, record, skill: own ?? (isKept ? state.stored(record) : undefined) });
  }
  for (const entries of byId.values()) if (entries.length > 1) entries.sort(unknownThenHighest);
  return byId;
}

function unknownThenHighest({ version: a }: Entry, { version: b }: Entry): number {
  return a === undefined ? -1 : b === undefined ? 1 : rcompare(a, b) || b.localeCompare(a);
}
