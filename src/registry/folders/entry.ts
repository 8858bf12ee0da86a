import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Pace } from '../../core/pace.ts';
import type { Skill } from '../../skill/definition.ts';
import type { Listing } from '../../skill/folder/listing.ts';
import type { Listed } from '../../skill/identity.ts';
import { loadListing, type Loaded, type LoadOptions } from '../../skill/load.ts';

/** What came of loading one folder. */
export interface Entry {
  readonly root: string;
  readonly folder: string;
  readonly loaded: Loaded;
  /** What the folder served before it stopped loading. */
  readonly lastGood?: Skill;
  /** It appeared while the service ran and has never loaded, so it may be a folder that is still being written. */
  readonly isNewcomer: boolean;
  readonly listed?: Listed;
  /** Absent if the files were so fresh that a second write could have left their times and sizes the same. */
  readonly stamp?: string;
}

/** The coarsest clock among common file systems. */
const FILE_CLOCK_MS = 2000;

/** Keeps the previous skill, the very object, if the folder still gives the same. */
export async function loadEntry(
  listing: Listing,
  pace: Pace,
  options: LoadOptions,
  { root, previous, isLate }: { root: string; previous: Entry | undefined; isLate: boolean },
): Promise<Entry> {
  const { listed } = options;
  const isListedAlike = isDeepStrictEqual(previous?.listed, listed);
  if (previous?.stamp === listing.stamp && isListedAlike) return previous;
  const stamp = Date.now() - listing.changedAtMs > FILE_CLOCK_MS ? listing.stamp : undefined;
  const good = previous?.loaded.skill ?? previous?.lastGood;
  let loaded = await loadListing(listing, pace, options);
  const { skill } = loaded;
  if (skill && good && isListedAlike && isSame(skill, good))
    loaded = { skill: good, problems: good.warnings };
  else if (skill && good && lostItsWork(skill, good)) loaded = refusal(skill);
  const isNewcomer = !loaded.skill && !good && (previous?.isNewcomer ?? isLate);
  return {
    root,
    folder: listing.folder,
    loaded,
    lastGood: loaded.skill ? undefined : good,
    isNewcomer,
    listed,
    stamp,
  };
}

function isSame(skill: Skill, other: Skill): boolean {
  return skill.digest === other.digest && skill.warnings.length === other.warnings.length;
}

/** With its handler deleted, a manifest still loads: as a skill that a model would make up answers for. */
function lostItsWork({ implementation, description }: Skill, before: Skill): boolean {
  const isBare = implementation.kind === 'model' && implementation.instructions === description;
  return isBare && before.implementation.kind !== 'model';
}

function refusal({ id, version, source }: Skill): Loaded {
  const message = 'its code or steps are gone; put them back, or add prompt.md to hand the work to a model';
  const file = join(source.folder, source.manifest);
  return { id, version, problems: [{ severity: 'error', file, line: 1, message, skill: id, version }] };
}
