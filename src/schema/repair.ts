import { memberTexts } from '../core/arguments.ts';
import type { Issue } from '../core/errors.ts';
import { hasLostFraction, isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import type { Repair } from '../core/outcome.ts';
import { withDefaults, type CompiledSchema } from './compiled-schema.ts';
import { parseLenientJson } from './lenient-json.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import type { Branch, Shape } from './shape.ts';
import { canonicalJson, childPointer, isNumeric, shorten, TYPES } from './values.ts';

/** A value with its JSON Pointer and its source text. */
interface SourceValue {
  value: Json;
  path: string;
  text(): string;
}

interface Repaired {
  value: Json;
  repairs: Repair[];
}

/** Repairs each invalid part of a value that has exactly one possible meaning. Other parts are unchanged. */
export function repairValue(
  compiled: CompiledSchema,
  source: SourceValue,
  shape: Shape = compiled.shape,
): Repaired {
  const isValid = (value: Json): boolean =>
    compiled.matches(shape.schemas, withDefaults(compiled, value, shape));
  const unchanged = { value: source.value, repairs: [] };
  if (isValid(source.value)) return unchanged;
  const candidates = shape.branches.flatMap((branch) => candidatesFor(compiled, source, branch));
  // A single candidate is used even if it is still invalid, so that only its remaining errors are reported.
  if (candidates.length <= 1) return candidates[0] ?? unchanged;
  const valid = candidates.filter(({ value }) => isValid(value));
  const distinct = new Set(valid.map(({ value }) => canonicalJson(value)));
  return distinct.size === 1 ? (valid[0] ?? unchanged) : unchanged;
}

/** Finds fractions that were sent for integers, and that validation misses because they are whole as doubles. */
export function findLostFractions(source: SourceValue, shapes: readonly Pick<Shape, 'branches'>[]): Issue[] {
  const { value, path } = source;
  const branches = shapes.flatMap((shape) => shape.branches).filter((branch) => branch.acceptsTypeOf(value));
  if (branches.length === 0) return [];
  if (typeof value === 'number') {
    if (branches.some(({ types }) => types.includes('number')) || !hasLostFraction(source.text())) return [];
    return [{ path, expected: 'integer', received: shorten(source.text(), SCHEMA_LIMITS.quotedChars) }];
  }
  if (typeof value !== 'object' || value === null) return [];
  const member = memberSources(source);
  const members = Array.isArray(value) ? [...value.entries()] : Object.entries(value);
  return members.flatMap(([key, item]) => {
    const shapeIn = (branch: Branch): Shape =>
      typeof key === 'number' ? branch.item(key) : (branch.properties.get(key) ?? branch.otherProperties);
    return findLostFractions(member(key, item), branches.map(shapeIn));
  });
}

function candidatesFor(compiled: CompiledSchema, source: SourceValue, branch: Branch): Repaired[] {
  const { value, path } = source;
  if (branch.acceptsTypeOf(value)) {
    if (Array.isArray(value)) return [repairItems(compiled, source, value, branch)];
    if (isJsonObject(value)) return [repairProperties(compiled, source, value, branch)];
  }
  const candidates: Repaired[] = [];
  const add = (repaired: Json, message: string): void =>
    void candidates.push({ value: repaired, repairs: [{ path, message }] });
  if (isNumeric(value) && branch.types.includes('string') && !branch.acceptsTypeOf(value))
    add(source.text(), 'converted a number to a string');
  if (typeof value === 'string') {
    const lowerCase = value.toLowerCase();
    for (const allowed of branch.allowed ?? [])
      if (typeof allowed === 'string' && allowed !== value && allowed.toLowerCase() === lowerCase)
        add(allowed, `corrected the letter case to ${JSON.stringify(allowed)}`);
    if (!branch.types.includes('string') || branch.allowed)
      candidates.push(...candidatesFromString(compiled, value, path, branch));
  }
  if (branch.types.includes('array') && !branch.acceptsTypeOf(value) && isSingleItem(value, branch)) {
    const item = repairValue(compiled, source, branch.item(0));
    candidates.push(
      prependRepairs(['wrapped a single item in an array'], path, { ...item, value: [item.value] }),
    );
  }
  return candidates;
}

/** Parses a string that was sent where the schema expects another type. */
function candidatesFromString(
  compiled: CompiledSchema,
  text: string,
  path: string,
  branch: Branch,
): Repaired[] {
  const trimmed = text.trim();
  const parsed = parseLenientJson(/^(?:true|false)$/i.test(trimmed) ? trimmed.toLowerCase() : trimmed);
  if ('problem' in parsed || parsed.value === null || typeof parsed.value === 'string') return [];
  const { value, json, fixes, losesFraction } = parsed;
  const source = { value, path, text: () => json };
  if (losesFraction && findLostFractions(source, [{ branches: [branch] }]).length > 0) return [];
  if (typeof value === 'object') {
    const candidates = candidatesFor(compiled, source, branch);
    return candidates.map((inner) => prependRepairs(['parsed a JSON string', ...fixes], path, inner));
  }
  if (!branch.acceptsTypeOf(value)) return [];
  const message = `converted a string to a ${isNumeric(value) ? 'number' : 'boolean'}`;
  return [{ value, repairs: [{ path, message }] }];
}

function isSingleItem(value: Json, branch: Branch): boolean {
  // "a, b" could be one item or two, and a string that starts with a bracket could be a truncated array.
  if (typeof value === 'string' && /^\s*(?:$|[[{`]|(?:null|None)\s*$)|[,，、;；\n]/.test(value)) return false;
  const accepts = (item: Branch): boolean =>
    item.types.length === TYPES.length
      ? typeof value === 'string' || isJsonObject(value)
      : item.acceptsTypeOf(value);
  return value !== null && branch.item(0).branches.some(accepts);
}

function repairItems(compiled: CompiledSchema, source: SourceValue, items: Json[], branch: Branch): Repaired {
  const repairs: Repair[] = [];
  const member = memberSources(source);
  const value = items.map((item, index) =>
    collectRepairs(repairValue(compiled, member(index, item), branch.item(index)), repairs),
  );
  return { value, repairs };
}

function repairProperties(
  compiled: CompiledSchema,
  source: SourceValue,
  object: JsonObject,
  branch: Branch,
): Repaired {
  const repairs: Repair[] = [];
  const member = memberSources(source);
  const entries = Object.entries(object).flatMap(([name, value]): [string, Json][] => {
    const shape = branch.properties.get(name);
    // If the root is a union, a model in strict mode sends null for the arguments of the other options.
    const meansAbsent = (): boolean =>
      shape
        ? !compiled.matches(shape.schemas, value) && (value === null || !shape.branches.some(isFreeText))
        : value === null && source.path === '' && compiled.arguments.names.has(name);
    if ((value === null || value === '') && !branch.required.has(name) && meansAbsent()) {
      repairs.push({
        path: childPointer(source.path, name),
        message: `removed an optional argument that was ${value === null ? 'null' : 'empty'}`,
      });
      return [];
    }
    const repaired = repairValue(compiled, member(name, value), shape ?? branch.otherProperties);
    return [[name, collectRepairs(repaired, repairs)]];
  });
  return { value: Object.fromEntries(entries), repairs };
}

/** For free text, "" is a value, and `minLength` is the author's decision to reject it. */
function isFreeText(branch: Branch): boolean {
  return (
    branch.types.includes('string') &&
    !(branch.allowed ?? branch.keyword('format') ?? branch.keyword('pattern'))
  );
}

/** Returns a function that gives each member its path and source text. The text is split only on demand. */
function memberSources(container: SourceValue): (key: string | number, value: Json) => SourceValue {
  let texts: Map<string | number, string> | undefined;
  return (key, value) => ({
    value,
    path: childPointer(container.path, key),
    text: () => (texts ??= memberTexts(container.text())).get(key) ?? canonicalJson(value),
  });
}

function collectRepairs(repaired: Repaired, into: Repair[]): Json {
  if (into.length < SCHEMA_LIMITS.repairs) into.push(...repaired.repairs);
  return repaired.value;
}

function prependRepairs(messages: string[], path: string, { value, repairs }: Repaired): Repaired {
  return { value, repairs: [...messages.map((message) => ({ path, message })), ...repairs] };
}
