import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import type { Skill } from '../skill/skill.ts';
import { FORMAT_EXAMPLES } from './issues.ts';
import { listOf } from './keywords.ts';
import { type Branch, Shape } from './shape.ts';
import { isNumeric, memberOf } from './values.ts';

/** An input to try a skill with: the author's first example, else one made from the schema. Compiles nothing. */
export function sampleInput(
  skill: Pick<Skill, 'inputSchema' | 'examples' | 'parameterExamples'>,
): JsonObject {
  for (const example of skill.examples)
    if (typeof example !== 'string' && isJsonObject(example.input)) return example.input;
  const sample = sampleOf(new Shape(skill.inputSchema), 0, skill.parameterExamples);
  return isJsonObject(sample) ? sample : {};
}

/** Keep a recursive or demanding schema's sample small. */
const MAX_DEPTH = 6;
const MAX_ITEMS = 5;
const MAX_CHARS = 1000;

function sampleOf(shape: Shape, depth: number, examples: Skill['parameterExamples'] = {}): Json {
  const branch = shape.branches.find(({ types }) => types[0] !== 'null') ?? shape.branches[0];
  if (!branch || depth > MAX_DEPTH) return null;
  const given = [listOf(branch.keyword('examples'))[0], branch.keyword('example'), branch.keyword('default')];
  const known = [...given, branch.allowed?.[0]].find((value) => value != null && branch.acceptsTypeOf(value));
  if (known !== undefined) return known;
  const { types, properties, required } = branch;
  const type = types.includes('object') && (depth === 0 || properties.size > 0) ? 'object' : types[0];
  if (type === 'string') return sampleString(branch);
  if (type === 'integer' || type === 'number') return sampleNumber(branch);
  if (type === 'boolean') return true;
  if (type === 'array') {
    const wanted = Math.max(
      Number(branch.keyword('minItems') ?? (depth < 3 ? 1 : 0)),
      branch.firstItems.length,
    );
    const length = Math.min(wanted, Number(branch.keyword('maxItems') ?? MAX_ITEMS), MAX_ITEMS);
    return Array.from({ length }, (_, index) => sampleOf(branch.item(index), depth + 1));
  }
  if (type !== 'object') return null;
  const names = new Set([...required, ...Object.keys(examples).filter((name) => properties.has(name))]);
  const members = [...names].map((name): [string, Json] => [
    name,
    listOf(memberOf(examples, name))[0] ??
      sampleOf(properties.get(name) ?? branch.otherProperties, depth + 1),
  ]);
  return Object.fromEntries(members);
}

function sampleString(branch: Branch): string {
  const formatted = FORMAT_EXAMPLES.get(branch.keyword('format') as string);
  const padded = 'example'.padEnd(Math.min(Number(branch.keyword('minLength') ?? 0), MAX_CHARS), 'x');
  return formatted ?? padded.slice(0, Number(branch.keyword('maxLength') ?? MAX_CHARS));
}

function sampleNumber(branch: Branch): Json {
  const bound = (keyword: string): number | bigint | undefined => {
    const value = branch.keyword(keyword);
    return isNumeric(value) ? value : undefined;
  };
  const [above, below, step] = ['exclusiveMinimum', 'exclusiveMaximum', 'multipleOf'].map(bound);
  const least = bound('minimum') ?? (above === undefined ? -Infinity : Math.floor(Number(above)) + 1);
  const most = bound('maximum') ?? (below === undefined ? Infinity : Math.ceil(Number(below)) - 1);
  if (least > most) return (Number(above ?? least) + Number(below ?? most)) / 2;
  const nearest = least > 1 ? least : most < 1 ? most : 1;
  return step === undefined ? nearest : Math.ceil(Number(nearest) / Number(step)) * Number(step);
}
