import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { listOf } from './keywords.ts';
import { type Branch, Shape } from './shape.ts';
import { isMultiple, isNumeric, memberOf } from './values.ts';

interface SampleSource {
  readonly inputSchema: JsonObject;
  readonly examples: readonly (string | { readonly input?: Json | undefined })[];
  readonly parameterExamples: JsonObject;
}

/** Returns the author's first example input, or else generates one from the schema without compiling it. */
export function sampleInput(skill: SampleSource): JsonObject {
  for (const example of skill.examples)
    if (typeof example !== 'string' && isJsonObject(example.input)) return example.input;
  const sample = sampleOf(new Shape(skill.inputSchema), 0, skill.parameterExamples);
  return isJsonObject(sample) ? sample : {};
}

/** A valid value for each common format. */
export const FORMAT_EXAMPLES: ReadonlyMap<string, string> = new Map([
  ['date', '2030-01-31'],
  ['time', '09:30:00Z'],
  ['date-time', '2030-01-31T09:30:00Z'],
  ['iso-time', '09:30:00'],
  ['iso-date-time', '2030-01-31T09:30:00'],
  ['duration', 'PT1H30M'],
  ['email', 'name@example.com'],
  ['hostname', 'example.com'],
  ['uri', 'https://example.com/'],
  ['url', 'https://example.com/'],
  ['ipv4', '192.0.2.1'],
  ['ipv6', '2001:db8::1'],
  ['uuid', '00000000-0000-4000-8000-000000000000'],
  ['json-pointer', '/items/0'],
  ['byte', 'dGV4dA=='],
]);

// These keep the sample small when a schema is recursive or has large minimums.
const MAX_DEPTH = 6;
const MAX_ITEMS = 5;
const MAX_CHARS = 1000;

function sampleOf(shape: Shape, depth: number, examples: JsonObject = {}): Json {
  const branch = shape.branches.find(({ types }) => types[0] !== 'null') ?? shape.branches[0];
  if (!branch || depth > MAX_DEPTH) return null;
  const declared = [
    listOf(branch.keyword('examples'))[0],
    branch.keyword('example'),
    branch.keyword('default'),
  ];
  const known = [...declared, branch.allowed?.[0]].find(
    (value) => value != null && branch.acceptsTypeOf(value),
  );
  if (known !== undefined) return known;
  const { types, properties, required } = branch;
  const type = types.includes('object') && (depth === 0 || properties.size > 0) ? 'object' : types[0];
  if (type === 'string') return sampleString(branch);
  if (type === 'integer' || type === 'number') return sampleNumber(branch);
  if (type === 'boolean') return true;
  if (type === 'array') {
    const minLength = Math.max(
      Number(branch.keyword('minItems') ?? (depth < 3 ? 1 : 0)),
      branch.firstItems.length,
    );
    const length = Math.min(minLength, Number(branch.keyword('maxItems') ?? MAX_ITEMS), MAX_ITEMS);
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
  const min = bound('minimum') ?? (above === undefined ? -Infinity : Math.floor(Number(above)) + 1);
  const max = bound('maximum') ?? (below === undefined ? Infinity : Math.ceil(Number(below)) - 1);
  if (min > max) return (Number(above ?? min) + Number(below ?? max)) / 2;
  const nearest = min > 1 ? min : max < 1 ? max : 1;
  if (step === undefined || isMultiple(nearest, step)) return nearest;
  // Rounded, because 15 * 0.07 is 1.0500000000000003.
  return Number((Math.ceil(Number(nearest) / Number(step)) * Number(step)).toPrecision(15));
}
