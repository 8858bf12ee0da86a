import { join } from 'node:path';
import type { Problem } from '../core/problem.ts';
import type { Skill } from '../skill/definition.ts';
import type { Findings } from './folders/findings.ts';
import { versionKey, versionsOf, type RolloutState, type VersionId } from './rollout-state.ts';

/** Where the folders no longer hold the bytes that were published, pinned or released. */
export function findDrift(found: Findings, state: RolloutState): Problem[] {
  const holders = findHolders(state);
  if (holders.size === 0) return [];
  const ids = new Set([...holders.values()].map(({ held }) => held.id));
  const inFolders = new Map(
    found.skills.filter(({ id }) => ids.has(id)).map((skill) => [`${skill.id}@${skill.version}`, skill]),
  );
  return [...holders.values()].flatMap((holding) => {
    const { id, version, digest } = holding.held;
    const [inFolder, stored] = [inFolders.get(`${id}@${version}`), state.stored(holding.held)];
    const message = inFolder?.digest === digest ? undefined : describe(holding, inFolder);
    const source = (inFolder ?? stored)?.source;
    if (!message || !source) return [];
    const file = join(source.folder, source.manifest);
    return [{ severity: 'warning', file, message: `${id}@${version} ${message}`, skill: id, version }];
  });
}

interface Holding {
  held: VersionId;
  by: Set<'publishing' | 'release'>;
  agents: Set<string>;
}

function findHolders({ versions, releases, agents }: RolloutState): Map<string, Holding> {
  const holders = new Map<string, Holding>();
  const holding = (held: VersionId): Holding => {
    const known = holders.get(versionKey(held)) ?? { held, by: new Set(), agents: new Set() };
    holders.set(versionKey(held), known);
    return known;
  };
  for (const record of versions) {
    const release = releases.get(record.id);
    if (record.origin === 'published') holding(record).by.add('publishing');
    else if (release && versionsOf(release).includes(record.version)) holding(record).by.add('release');
  }
  for (const [name, pins] of agents)
    for (const held of pins.flatMap(({ lock }) => lock)) holding(held).agents.add(name);
  return holders;
}

function describe({ by, agents }: Holding, inFolder: Skill | undefined): string | undefined {
  if (by.has('publishing'))
    return inFolder && 'is published with other bytes, so this folder is not served. Give it a new version.';
  const change = inFolder ? 'was edited in place' : 'is no longer in its folder';
  const effects = [
    agents.size > 0 &&
      `The pinned bytes still serve the agent${agents.size > 1 ? 's' : ''} ${[...agents].join(', ')}.`,
    by.has('release') &&
      (inFolder ? 'Its release serves the edit.' : 'Its release is served from the stored copy.'),
  ];
  return [`${change}.`, ...effects.filter(Boolean)].join(' ');
}
