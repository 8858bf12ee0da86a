import major from 'semver/functions/major.js';
import type { CatalogView } from '../catalog/view.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { type Branch, Shape } from '../schema/shape.ts';
import { canonicalJson, isMultiple, isNumeric, quote } from '../schema/values.ts';
import type { Skill } from '../skill/skill.ts';
import { CHECK_LIMITS } from './limits.ts';
import type { LintContext, Violation } from './rules.ts';

/** Reports incompatible schema changes since the previous release of the same major version. */
export function* breakingChanges({ skill, catalog }: LintContext): Generator<Violation> {
  const previous = previousRelease(skill, catalog);
  if (!previous) return;
  const sides = [
    ['input', inputBreaks(previous.inputSchema, skill.inputSchema)],
    ['output', previous.outputSchema ? outputBreaks(previous.outputSchema, skill.outputSchema ?? {}) : []],
  ] as const;
  const fix = `Change the version to ${major(skill.version) + 1}.0.0, or stay compatible with ${previous.version}.`;
  for (const [side, breaks] of sides)
    for (const { path, change } of breaks.slice(0, CHECK_LIMITS.differences)) {
      const message = `${skill.version} breaks the ${side} of ${previous.version} without a new major version: ${change}.`;
      yield { rule: 'breaking-change', at: [`${side}_schema`, ...path], message, fix };
    }
}

function previousRelease({ id, version }: Skill, catalog: CatalogView): Skill | undefined {
  try {
    return catalog.resolveDependency(`${id}@>=${major(version)}.0.0 <${version}`);
  } catch {
    return undefined;
  }
}

interface BreakingChange {
  /** The path within the schema. */
  path: string[];
  change: string;
}

/** Lists the changes that reject input which was valid before. */
export function inputBreaks(before: JsonObject, after: JsonObject): BreakingChange[] {
  return compare(new Shape(before), new Shape(after), { side: 'input', path: [], name: '', seen: new Map() });
}

/** Lists what a handler rejects of the input that it gets, to which the manifest's defaults have been added. */
export function argumentBreaks(manifest: JsonObject, handler: JsonObject): BreakingChange[] {
  const location: Location = { side: 'input', path: [], name: '', seen: new Map(), hasDefaults: true };
  return compare(new Shape(manifest), new Shape(handler), location);
}

/** Lists the changes that allow output which the earlier schema did not, or that remove a field from it. */
export function outputBreaks(before: JsonObject, after: JsonObject): BreakingChange[] {
  return compare(new Shape(after), new Shape(before), {
    side: 'output',
    path: [],
    name: '',
    seen: new Map(),
    hasDefaults: true,
  });
}

interface Location {
  side: 'input' | 'output';
  path: string[];
  name: string;
  /** The writer's defaults are filled in before the reader gets the value. */
  hasDefaults?: boolean;
  /** Schema pairs that were already compared, so that recursive schemas terminate. */
  seen: Map<unknown, Set<unknown>>;
}

const LOWER_BOUNDS = ['minimum', 'exclusiveMinimum', 'minLength', 'minItems', 'minProperties'];
const UPPER_BOUNDS = ['maximum', 'exclusiveMaximum', 'maxLength', 'maxItems', 'maxProperties'];
const OTHER_CONSTRAINTS = ['pattern', 'format', 'multipleOf', 'uniqueItems'];

/** Inputs and outputs need the same check: does `reader` accept every value that `writer` allows? */
function compare(writer: Shape, reader: Shape, location: Location): BreakingChange[] {
  const seen = location.seen.get(reader.schemas[0]) ?? new Set();
  if (reader.schemas.length === 0 || seen.has(writer.schemas[0])) return [];
  location.seen.set(reader.schemas[0], seen.add(writer.schemas[0]));
  const accepted = new Set(reader.branches.flatMap(({ types }) => types));
  if (accepted.size > 0 && writer.branches.some(({ types }) => types.some((type) => !accepted.has(type))))
    return [changed(location, 'type', typesOf(writer), typesOf(reader))];
  const [writerValues, readerValues] = [enumValues(writer), enumValues(reader)];
  if (readerValues) {
    const known = new Set(readerValues.map(canonicalJson));
    const isWithin = writerValues?.every((value) => known.has(canonicalJson(value)));
    return isWithin ? [] : [changed(location, 'enum', formatValue(writerValues), formatValue(readerValues))];
  }
  return writer.branches.flatMap((written) => {
    const options = reader.branches.filter(({ types }) => types.some((type) => written.types.includes(type)));
    return (
      options
        .map((option) => [...branchBreaks(written, option, location)])
        .sort((a, b) => a.length - b.length)[0] ?? []
    );
  });
}

function* branchBreaks(writer: Branch, reader: Branch, location: Location): Generator<BreakingChange> {
  for (const keyword of writer.allowed ? [] : [...LOWER_BOUNDS, ...UPPER_BOUNDS, ...OTHER_CONSTRAINTS]) {
    const [written, read] = [writer.keyword(keyword), reader.keyword(keyword)];
    if (!implies(keyword, written, read))
      yield changed(location, keyword, formatValue(written), formatValue(read));
  }
  if (writer.types.includes('object')) yield* propertyBreaks(writer, reader, location);
  if (writer.types.includes('array'))
    yield* compare(writer.otherItems, reader.otherItems, {
      ...location,
      path: [...location.path, 'items'],
      name: `${location.name}[]`,
    });
}

function* propertyBreaks(writer: Branch, reader: Branch, parent: Location): Generator<BreakingChange> {
  const isInput = parent.side === 'input';
  const [before, after] = isInput ? [writer, reader] : [reader, writer];
  if (
    isInput &&
    before.keyword('additionalProperties') &&
    after.properties.size > 0 &&
    !after.keyword('additionalProperties')
  )
    yield { path: parent.path, change: `${parent.name || 'it'} no longer accepts additional fields` };
  for (const key of new Set([...before.properties.keys(), ...reader.required])) {
    const name = parent.name ? `${parent.name}.${key}` : key;
    const location = { ...parent, path: [...parent.path, 'properties', key], name };
    const [written, read] = [writer.properties.get(key), reader.properties.get(key)];
    if (before.properties.has(key) && !after.properties.has(key))
      yield { path: location.path, change: `${name} was removed` };
    else if (
      isRequired(reader, key, isInput) &&
      !writer.required.has(key) &&
      !(parent.hasDefaults && hasDefault(writer, key))
    )
      yield { path: location.path, change: `${name} is ${isInput ? 'now' : 'no longer'} required` };
    else if (written && read) yield* compare(written, read, location);
  }
}

function isRequired(branch: Branch, key: string, defaultsApply: boolean): boolean {
  return branch.required.has(key) && !(defaultsApply && hasDefault(branch, key));
}

function hasDefault(branch: Branch, key: string): boolean {
  return branch.properties.get(key)?.keyword('default') !== undefined;
}

function implies(keyword: string, written: Json | undefined, read: Json | undefined): boolean {
  if (read === undefined || read === false || (read === 0 && /^min[LIP]/.test(keyword))) return true;
  if (!isNumeric(written) || !isNumeric(read)) return written === read;
  if (keyword === 'multipleOf') return isMultiple(written, read);
  return LOWER_BOUNDS.includes(keyword) ? written >= read : written <= read;
}

function changed(
  { side, path, name }: Location,
  what: string,
  writer: string,
  reader: string,
): BreakingChange {
  const [before, after] = side === 'input' ? [writer, reader] : [reader, writer];
  return { path, change: `the ${what} of ${name || `the ${side}`} was ${before} and is now ${after}` };
}

/** Returns the allowed values, if the schema enumerates them all. */
function enumValues({ branches }: Shape): Json[] | undefined {
  const lists = branches.map(
    ({ allowed, types }) => allowed ?? (types.join() === 'null' ? [null] : undefined),
  );
  return lists.length > 0 && lists.every((list) => list !== undefined) ? lists.flat() : undefined;
}

export function typesOf({ branches }: Shape): string {
  const types = new Set(branches.flatMap((branch) => branch.types));
  if (types.has('number')) types.delete('integer');
  return types.size > 5 ? 'any' : [...types].join(' or ');
}

function formatValue(value: Json | undefined): string {
  return value === undefined ? 'not set' : quote(value);
}
