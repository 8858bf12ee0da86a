import { isJsonObject, type Json } from '../../core/json.ts';
import type { Outcome } from '../../core/outcome.ts';
import type { CatalogView } from '../../registry/view.ts';
import type { Skill } from '../../skill/definition.ts';
import { rootCause } from '../received.ts';
import { codeOf, differences, shortened, type Difference } from './compare.ts';

/** One live call beside its run on the candidate, as it is stored. */
export interface ShadowRun {
  /** The live call's. */
  id: string;
  stable: Side;
  candidate: Side;
  /** Why the candidate's result says nothing about it. */
  not_run?: string;
  differences: Difference[];
  /** Absent under `record: false`, like the values in `differences`. */
  input?: string;
  /** Calls of this skill that were dropped since the last run. */
  dropped: number;
}

export interface Side {
  version: string;
  code: string;
  ms: number;
}

export interface Pair {
  stable: Skill;
  candidate: Skill;
  catalog: CatalogView;
  live: Outcome;
  text: string;
  recorded: boolean;
}

export function compareRun(pair: Pair, shadow: Outcome): Omit<ShadowRun, 'dropped'> {
  const { stable, candidate, live, recorded } = pair;
  const sides = { id: live.id, stable: sideOf(stable, live), candidate: sideOf(candidate, shadow) };
  const obstacle = obstacleOf(pair, shadow);
  if (obstacle) return { ...sides, not_run: obstacle, differences: [] };
  const found = differences(live, shadow);
  if (found.length === 0) return { ...sides, differences: [] };
  if (recorded) return { ...sides, differences: found, input: shortened(pair.text) };
  const fields = new Set(found.map(({ field }) => declaredField(field, [stable, candidate])));
  return { ...sides, differences: [...fields].map((field) => ({ field })) };
}

function sideOf({ version }: Skill, outcome: Outcome): Side {
  return { version, code: codeOf(outcome), ms: outcome.execution_ms };
}

function obstacleOf({ catalog, candidate, live }: Pair, shadow: Outcome): string | undefined {
  if (shadow.success) return undefined;
  const { code } = rootCause(shadow.error);
  if (code !== 'PERMISSION_DENIED' || !catalog.hasEffects(candidate)) return undefined;
  return !live.success && rootCause(live.error).code === code
    ? undefined
    : 'it needs effects, which are off in a shadow run';
}

/** An object's keys can be data too, so of an unrecorded result only the names in its schema are kept. */
function declaredField(field: string, skills: Skill[]): string {
  if (!field.startsWith('/')) return field;
  const name = field.split('/')[1] ?? '';
  const declares = (properties: Json | undefined): boolean =>
    isJsonObject(properties) && Object.hasOwn(properties, name);
  return skills.some(({ outputSchema }) => declares(outputSchema?.properties)) ? `/${name}` : '/*';
}
