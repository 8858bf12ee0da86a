import { Failure } from '../core/errors.ts';
import type { Catalog } from '../registry/catalog.ts';
import { choose, isRevoked, type Entry } from '../registry/choice.ts';
import type { Release, Share } from '../registry/rollout-state.ts';
import type { Skill } from '../skill/definition.ts';
import { findEntry, knownEntries, type Draft } from './draft.ts';
import { nameOf } from './ledger.ts';
import { ROLLOUT_LIMITS } from './limits.ts';

export interface ReleaseRequest {
  /** Absent: the current one. */
  stable?: string;
  canary?: Share | null;
  shadow?: Share | null;
}

export interface ReleaseAnswer extends Release {
  skill: string;
  warnings?: string[];
}

/** Replaces a skill's whole release: a canary or shadow that is not named ends. */
export function release(draft: Draft, id: string, request: ReleaseRequest): ReleaseAnswer {
  const { catalog, ledger } = draft;
  const current = currentEntry(catalog, id, knownEntries(catalog, id));
  const wanted = request.stable ?? current?.version;
  if (wanted === undefined)
    throw new Failure('INVALID_PARAMS', `${id} has no stable version yet: name one as "stable".`);
  const stable = hold(draft, id, wanted);
  const [canary, shadow] = (['canary', 'shadow'] as const).map((role) => {
    const share = request[role];
    if (!share) return undefined;
    const { version } = hold(draft, id, share.version);
    if (version === stable.version)
      throw new Failure('INVALID_PARAMS', `The ${role} must be another version than the stable one.`);
    return { version, percent: share.percent };
  });

  let previous = ledger.releases.get(id)?.previous ?? [];
  if (current?.version !== undefined && current.version !== stable.version) {
    if (current.skill) keepForRelease(draft, current.skill);
    previous = [...previous, current.version].slice(-ROLLOUT_LIMITS.previousStables);
  }
  endCanary(draft, id);
  draft.amend(id, stable.version, { standing: 'released' });
  if (canary && ledger.versions.get(nameOf({ id, ...canary }))?.standing === 'unreleased')
    draft.amend(id, canary.version, { standing: 'canary' });
  return settle(draft, id, { stable: stable.version, canary, shadow }, previous);
}

/** Ends any canary or shadow; with neither, returns to the latest earlier stable version that can still run. */
export function rollBack(draft: Draft, id: string): ReleaseAnswer {
  knownEntries(draft.catalog, id);
  const current = draft.ledger.releases.get(id);
  if (current?.canary ?? current?.shadow) {
    endCanary(draft, id);
    return settle(draft, id, { stable: current.stable }, current.previous);
  }
  const previous = [...(current?.previous ?? [])];
  for (let stable = previous.pop(); current && stable !== undefined; stable = previous.pop()) {
    // A version whose folder is gone is in the catalog only while a release names it.
    draft.ledger.releases.set(id, { stable, previous });
    const entry = draft.preview().entry(id, stable);
    if (stable === current.stable || !entry?.skill || isRevoked(entry)) continue;
    draft.amend(id, current.stable, { standing: 'rolled_back' });
    draft.amend(id, stable, { standing: 'released' });
    return settle(draft, id, { stable }, previous);
  }
  throw new Failure('CONFLICT', `${id} has no canary, no shadow and no earlier stable version to return to.`);
}

/** What the bare id means, internal or not. */
export function currentEntry(catalog: Catalog, id: string, entries = catalog.entries(id)): Entry | undefined {
  return choose({ id, kind: 'bare' }, entries, catalog.state.releases.get(id))?.entry;
}

/** Stores a version's bytes, so that its release outlives its folder and holds on every replica. */
export function keepForRelease(draft: Draft, skill: Skill): void {
  draft.keep(skill);
  draft.mark(skill, {});
}

/** The workflows that run before the write and would not after it. */
export function brokenBy(draft: Draft): string[] {
  const after = draft.preview();
  const { view, workflows } = draft.catalog;
  return workflows
    .filter(
      (skill) =>
        view.link(skill).skill && after.entry(skill.id, skill.version) && !after.view.link(skill).skill,
    )
    .map(nameOf);
}

function hold(draft: Draft, id: string, typed: string): Skill {
  const entry = findEntry(draft.catalog, id, typed);
  const name = nameOf(entry);
  if (isRevoked(entry)) throw new Failure('CONFLICT', `${name} was revoked, so it cannot be released.`);
  if (!entry.skill || !draft.catalog.view.link(entry.skill).skill)
    throw new Failure('CONFLICT', `${name} does not load, so it cannot be released; /v1/problems says why.`);
  keepForRelease(draft, entry.skill);
  return entry.skill;
}

function endCanary(draft: Draft, id: string): void {
  const version = draft.ledger.releases.get(id)?.canary?.version;
  if (version !== undefined && draft.ledger.versions.get(nameOf({ id, version }))?.standing === 'canary')
    draft.amend(id, version, { standing: 'unreleased' });
}

function settle(draft: Draft, id: string, next: Release, previous: readonly string[]): ReleaseAnswer {
  draft.ledger.releases.set(id, { ...next, previous });
  const warnings = brokenBy(draft).map(
    (name) => `The workflow ${name} does not fit this release; /v1/problems says why.`,
  );
  return { skill: id, ...next, ...(warnings.length > 0 && { warnings }) };
}
