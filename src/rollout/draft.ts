import { Failure } from '../core/errors.ts';
import type { Catalog } from '../registry/catalog.ts';
import type { Entry } from '../registry/choice.ts';
import { versionIdOf, versionKey, type VersionId, type VersionRecord } from '../registry/rollout-state.ts';
import type { Skill } from '../skill/definition.ts';
import { toVersion } from '../skill/identity.ts';
import { copyOf, nameOf, stateOf, type Ledger } from './ledger.ts';

/** One admin write in the making. Nothing of it is seen until all of it is stored. */
export class Draft {
  /** As it was before the write. */
  readonly catalog: Catalog;
  readonly ledger: Ledger;
  readonly now: string = new Date().toISOString();
  /** The versions whose bytes go into the store with it. */
  readonly kept = new Map<string, Skill>();

  constructor(catalog: Catalog, ledger: Ledger) {
    this.catalog = catalog;
    this.ledger = copyOf(ledger);
  }

  /** The catalog that would follow. */
  preview(): Catalog {
    const { stored } = this.catalog.state;
    const state = stateOf(this.ledger, (version) => stored(version) ?? this.kept.get(versionKey(version)));
    return this.catalog.with({ state });
  }

  keep(skill: Skill): void {
    this.kept.set(versionKey(skill), skill);
  }

  /** Changes a version's record. A version from a folder gets one here, with the digest given. */
  mark(skill: VersionId, changes: Partial<Omit<VersionRecord, 'id' | 'version' | 'digest'>>): void {
    const { versions } = this.ledger;
    const first = {
      origin: 'folder',
      standing: 'released',
      status: 'active',
      reason: null,
      addedAt: this.now,
    } as const;
    versions.set(nameOf(skill), {
      ...first,
      ...versions.get(nameOf(skill)),
      ...versionIdOf(skill),
      ...changes,
    });
  }

  /** Changes a record that is there, whether or not its version loads. */
  amend(
    id: string,
    version: string,
    changes: Partial<Pick<VersionRecord, 'standing' | 'status' | 'reason'>>,
  ): void {
    const record = this.ledger.versions.get(nameOf({ id, version }));
    if (record) this.ledger.versions.set(nameOf(record), { ...record, ...changes });
  }
}

/** The version that an operator typed, internal or not. */
export function findEntry(catalog: Catalog, id: string, typed: string): Entry & { version: string } {
  const version = toVersion(typed) ?? typed;
  const entry = catalog.entry(id, version);
  if (entry) return { ...entry, version };
  const known = knownEntries(catalog, id).flatMap((other) => other.version ?? []);
  throw new Failure('SKILL_NOT_FOUND', `${id} has no version ${typed}. Versions: ${known.join(', ')}.`);
}

export function knownEntries(catalog: Catalog, id: string): readonly Entry[] {
  const entries = catalog.entries(id);
  if (entries.length > 0) return entries;
  throw new Failure('SKILL_NOT_FOUND', `There is no skill named ${JSON.stringify(id)}.`);
}
