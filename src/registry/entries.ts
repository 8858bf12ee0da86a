import rcompare from 'semver/functions/rcompare.js';
import type { Skill } from '../skill/definition.ts';
import type { Entry } from './choice.ts';
import type { Findings } from './folders/findings.ts';
import { versionsOf, type RolloutState } from './rollout-state.ts';

/** Versions by id: those of unknown number first, then from the highest. */
export interface Entries {
  /** Sorted. */
  readonly ids: readonly string[];
  readonly of: (id: string) => readonly Entry[];
}

export function folderEntries({ skills, broken }: Findings): Entries {
  const byId = new Map<string, Entry[]>();
  const add = (id: string, version: string | undefined, skill?: Skill): void =>
    void byId.set(id, including(byId.get(id), { id, version, skill, record: undefined }));
  for (const { id, version } of broken) add(id, version);
  for (const skill of skills) add(skill.id, skill.version, skill);
  return { ids: [...byId.keys()].sort(), of: (id) => byId.get(id) ?? [] };
}

/** Lays the stored versions over the folders', without copying what they leave alone. */
export function withStored(folders: Entries, { versions, releases, stored }: RolloutState): Entries {
  const changed = new Map<string, Entry[]>();
  const of = (id: string): readonly Entry[] => changed.get(id) ?? folders.of(id);
  for (const record of versions) {
    const { id, version, origin } = record;
    const inFolder = folders.of(id).find((entry) => entry.version === version);
    const release = releases.get(id);
    const isKept = origin === 'published' || (release && versionsOf(release).includes(version));
    const skill =
      (origin === 'folder' ? inFolder?.skill : undefined) ?? (isKept ? stored(record) : undefined);
    if (inFolder || isKept) changed.set(id, including(of(id), { id, version, record, skill }));
  }
  const added = [...changed.keys()].filter((id) => folders.of(id).length === 0);
  return { ids: added.length > 0 ? [...folders.ids, ...added].sort() : folders.ids, of };
}

function including(entries: readonly Entry[] | undefined, entry: Entry): Entry[] {
  if (!entries) return [entry];
  const place = entries.findIndex((other) => !precedes(other, entry));
  if (place === -1) return [...entries, entry];
  return entries.toSpliced(place, entries[place]?.version === entry.version ? 1 : 0, entry);
}

function precedes({ version: a }: Entry, { version: b }: Entry): boolean {
  if (a === undefined || b === undefined) return b !== undefined;
  return rcompare(a, b) < 0;
}
