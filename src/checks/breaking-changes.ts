import major from 'semver/functions/major.js';
import type { CatalogView } from '../catalog/view.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { type Branch, Shape } from '../schema/shape.ts';
import { canonicalJson, isNumeric, quote } from '../schema/values.ts';
import type { Skill } from '../skill/skill.ts';
import { CHECK_LIMITS } from './limits.ts';
import type { LintContext, Violation } from './rules.ts';

/** Compares a version with the release before it. */
export function* breakingChanges({ skill, catalog }: LintContext): Generator<Violation> {
  const previous = previousOf(skill, catalog);
  if (!previous) return;
  const sides = [
    ['input', inputBreaks(previous.inputSchema, skill.inputSchema)],
    ['output', previous.outputSchema ? outputBreaks(previous.outputSchema, skill.outputSchema ?? {}) : []],
  ] as const;
  const fix = `Call this version ${major(skill.version) + 1}.0.0, or keep what callers of ${previous.version} rely on.`;
  for (const [side, breaks] of sides)
    for (const { path, change } of breaks.slice(0, CHECK_LIMITS.differences)) {
      const message = `${skill.version} breaks the ${side} of ${previous.version} without a major bump: ${change}.`;
      yield { rule: 'breaking-change', at: [`${side}_schema`, ...path], message, fix };
    }
}

function previousOf({ id, version }: Skill, catalog: CatalogView): Skill | undefined {
  try {
    return catalog.resolveDependency(`${id}@>=${major(version)}.0.0 <${version}`);
  } catch {
    return undefined;
  }
}

export interface Break {
  /** In the schema. */
  path: string[];
  change: string;
}

/** How input that was valid before may be refused now. */
export function inputBreaks(before: JsonObject, after: JsonObject): Break[] {
  return compare(new Shape(before), new Shape(after), { side: 'input', path: [], name: '', seen: new Map() });
}

/** How output may now be what the earlier schema ruled out, or lack what it promised. */
export function outputBreaks(before: JsonObject, after: JsonObject): Break[] {
  return compare(new Shape(after), new Shape(before), {
    side: 'output',
    path: [],
    name: '',
    seen: new Map(),
  });
}

interface Place {
  side: 'input' | 'output';
  path: string[];
  name: string;
  /** The pairs of schemas that have been compared, which ends a recursive one. */
  seen: Map<unknown, Set<unknown>>;
}

const LOWER_BOUNDS = ['minimum', 'exclusiveMinimum', 'minLength', 'minItems', 'minProperties'];
const UPPER_BOUNDS = ['maximum', 'exclusiveMaximum', 'maxLength', 'maxItems', 'maxProperties'];
const OTHER_CONSTRAINTS = ['pattern', 'format', 'multipleOf', 'uniqueItems'];

/** Both sides ask one thing: does the `reader` accept all that the `writer` may send? */
function compare(writer: Shape, reader: Shape, place: Place): Break[] {
  const seen = place.seen.get(reader.schemas[0]) ?? new Set();
  if (reader.schemas.length === 0 || seen.has(writer.schemas[0])) return [];
  place.seen.set(reader.schemas[0], seen.add(writer.schemas[0]));
  const accepted = new Set(reader.branches.flatMap(({ types }) => types));
  if (accepted.size > 0 && writer.branches.some(({ types }) => types.some((type) => !accepted.has(type))))
    return [changed(place, 'type', typesOf(writer), typesOf(reader))];
  const [offered, taken] = [choicesOf(writer), choicesOf(reader)];
  if (taken) {
    const known = new Set(taken.map(canonicalJson));
    const isWithin = offered?.every((choice) => known.has(canonicalJson(choice)));
    return isWithin ? [] : [changed(place, 'enum', show(offered), show(taken))];
  }
  return writer.branches.flatMap((sent) => {
    const options = reader.branches.filter(({ types }) => types.some((type) => sent.types.includes(type)));
    return (
      options
        .map((option) => [...branchBreaks(sent, option, place)])
        .sort((a, b) => a.length - b.length)[0] ?? []
    );
  });
}

function* branchBreaks(writer: Branch, reader: Branch, place: Place): Generator<Break> {
  for (const keyword of writer.allowed ? [] : [...LOWER_BOUNDS, ...UPPER_BOUNDS, ...OTHER_CONSTRAINTS]) {
    const [sent, needed] = [writer.keyword(keyword), reader.keyword(keyword)];
    if (!implies(keyword, sent, needed)) yield changed(place, keyword, show(sent), show(needed));
  }
  if (writer.types.includes('object')) yield* propertyBreaks(writer, reader, place);
  if (writer.types.includes('array'))
    yield* compare(writer.otherItems, reader.otherItems, {
      ...place,
      path: [...place.path, 'items'],
      name: `${place.name}[]`,
    });
}

function* propertyBreaks(writer: Branch, reader: Branch, parent: Place): Generator<Break> {
  const isInput = parent.side === 'input';
  const [before, after] = isInput ? [writer, reader] : [reader, writer];
  if (
    isInput &&
    before.keyword('additionalProperties') &&
    after.properties.size > 0 &&
    !after.keyword('additionalProperties')
  )
    yield { path: parent.path, change: `${parent.name || 'it'} no longer takes other fields` };
  for (const key of new Set([...before.properties.keys(), ...reader.required])) {
    const name = parent.name ? `${parent.name}.${key}` : key;
    const place = { ...parent, path: [...parent.path, 'properties', key], name };
    const [sent, needed] = [writer.properties.get(key), reader.properties.get(key)];
    if (before.properties.has(key) && !after.properties.has(key))
      yield { path: place.path, change: `${name} is gone` };
    else if (
      isNeeded(reader, key, isInput) &&
      !writer.required.has(key) &&
      (isInput || !hasDefault(writer, key))
    )
      yield { path: place.path, change: `${name} is ${isInput ? 'now' : 'no longer'} required` };
    else if (sent && needed) yield* compare(sent, needed, place);
  }
}

function isNeeded(branch: Branch, key: string, defaultsApply: boolean): boolean {
  return branch.required.has(key) && !(defaultsApply && hasDefault(branch, key));
}

function hasDefault(branch: Branch, key: string): boolean {
  return branch.properties.get(key)?.keyword('default') !== undefined;
}

function implies(keyword: string, sent: Json | undefined, needed: Json | undefined): boolean {
  if (needed === undefined || needed === false || (needed === 0 && /^min[LIP]/.test(keyword))) return true;
  if (!isNumeric(sent) || !isNumeric(needed)) return sent === needed;
  if (keyword === 'multipleOf') return Number(sent) % Number(needed) === 0;
  return LOWER_BOUNDS.includes(keyword) ? sent >= needed : sent <= needed;
}

function changed({ side, path, name }: Place, what: string, writer: string, reader: string): Break {
  const [before, after] = side === 'input' ? [writer, reader] : [reader, writer];
  return { path, change: `the ${what} of ${name || `the ${side}`} was ${before} and is now ${after}` };
}

/** Every value that it allows, if it lists them. */
function choicesOf({ branches }: Shape): Json[] | undefined {
  const lists = branches.map(
    ({ allowed, types }) => allowed ?? (types.join() === 'null' ? [null] : undefined),
  );
  return lists.length > 0 && lists.every((list) => list !== undefined) ? lists.flat() : undefined;
}

function typesOf({ branches }: Shape): string {
  const types = new Set(branches.flatMap((branch) => branch.types));
  if (types.has('number')) types.delete('integer');
  return types.size > 5 ? 'any' : [...types].join(' or ');
}

function show(value: Json | undefined): string {
  return value === undefined ? 'not set' : quote(value);
}
