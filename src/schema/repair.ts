import { memberTexts } from '../core/arguments.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import type { Repair } from '../core/outcome.ts';
import { type CompiledSchema, withDefaults } from './compiled-schema.ts';
import { parseLenientJson } from './lenient-json.ts';
import { SCHEMA_LIMITS } from './limits.ts';
import type { Branch, Shape } from './shape.ts';
import { canonicalJson, childPointer, isNumeric, TYPES } from './values.ts';

/** A value, where it is, and how it was spelt. */
export interface Written {
  value: Json;
  path: string;
  text(): string;
}

export interface Repaired {
  value: Json;
  repairs: Repair[];
}

/** Puts right each part of a value that is invalid and has one possible meaning, and leaves the others. */
export function repairValue(
  checker: CompiledSchema,
  written: Written,
  shape: Shape = checker.shape,
): Repaired {
  const fits = (value: Json): boolean => checker.matches(shape.schemas, withDefaults(checker, value, shape));
  const untouched = { value: written.value, repairs: [] };
  if (fits(written.value)) return untouched;
  const readings = shape.branches.flatMap((branch) => readingsFor(checker, written, branch));
  // Even if it is still invalid, the only reading is the one whose remaining faults are worth reporting.
  if (readings.length <= 1) return readings[0] ?? untouched;
  const valid = readings.filter(({ value }) => fits(value));
  const meanings = new Set(valid.map(({ value }) => canonicalJson(value)));
  return meanings.size === 1 ? (valid[0] ?? untouched) : untouched;
}

function readingsFor(checker: CompiledSchema, written: Written, branch: Branch): Repaired[] {
  const { value, path } = written;
  if (branch.acceptsTypeOf(value)) {
    if (Array.isArray(value)) return [mendItems(checker, written, value, branch)];
    if (isJsonObject(value)) return [mendProperties(checker, written, value, branch)];
  }
  const reading = (meant: Json, message: string): Repaired => ({
    value: meant,
    repairs: [{ path, message }],
  });
  const readings: Repaired[] = [];
  if (isNumeric(value) && branch.types.includes('string') && !branch.acceptsTypeOf(value))
    readings.push(reading(written.text(), 'read a number as a string'));
  if (typeof value === 'string') {
    const folded = value.toLowerCase();
    for (const allowed of branch.allowed ?? [])
      if (typeof allowed === 'string' && allowed !== value && allowed.toLowerCase() === folded)
        readings.push(reading(allowed, `corrected the letter case to ${JSON.stringify(allowed)}`));
    if (!branch.types.includes('string') || branch.allowed)
      readings.push(...decoded(checker, value, path, branch));
  }
  if (branch.types.includes('array') && !branch.acceptsTypeOf(value) && isOneItem(value, branch)) {
    const item = repairValue(checker, written, branch.item(0));
    readings.push(after(['put one item in an array'], path, { ...item, value: [item.value] }));
  }
  return readings;
}

/** What a string holds, where something other than a string is wanted. */
function decoded(checker: CompiledSchema, text: string, path: string, branch: Branch): Repaired[] {
  const trimmed = text.trim();
  const reading = parseLenientJson(/^(?:true|false)$/i.test(trimmed) ? trimmed.toLowerCase() : trimmed);
  if ('problem' in reading || reading.value === null || typeof reading.value === 'string') return [];
  const { value, json, slips } = reading;
  if (typeof value === 'object') {
    const readings = readingsFor(checker, { value, path, text: () => json }, branch);
    return readings.map((inner) => after(['read JSON text as its value', ...slips], path, inner));
  }
  // Digits that a double would round to a whole number were not a whole number.
  const rounded = Number.isInteger(value) && !branch.types.includes('number') && hasFraction(json);
  if (rounded || !branch.acceptsTypeOf(value)) return [];
  return [
    { value, repairs: [{ path, message: `read a string as a ${isNumeric(value) ? 'number' : 'boolean'}` }] },
  ];
}

function hasFraction(number: string): boolean {
  const [, whole = '', fraction = '', exponent = '0'] = /(\d+)\.?(\d*)(?:e(.*))?/i.exec(number) ?? [];
  return /[1-9]/.test((whole + fraction).slice(Math.max(0, whole.length + Number(exponent))));
}

function isOneItem(value: Json, branch: Branch): boolean {
  // "a, b" may be one item or two, and text that opens a bracket may be an array that was cut off.
  if (typeof value === 'string' && /^\s*(?:$|[[{`]|(?:null|None)\s*$)|[,，、;；\n]/.test(value)) return false;
  const takes = (item: Branch): boolean =>
    item.types.length === TYPES.length
      ? typeof value === 'string' || isJsonObject(value)
      : item.acceptsTypeOf(value);
  return value !== null && branch.item(0).branches.some(takes);
}

function mendItems(checker: CompiledSchema, written: Written, items: Json[], branch: Branch): Repaired {
  const repairs: Repair[] = [];
  const member = membersOf(written);
  const value = items.map((item, index) =>
    collect(repairValue(checker, member(index, item), branch.item(index)), repairs),
  );
  return { value, repairs };
}

function mendProperties(
  checker: CompiledSchema,
  written: Written,
  object: JsonObject,
  branch: Branch,
): Repaired {
  const repairs: Repair[] = [];
  const member = membersOf(written);
  const entries = Object.entries(object).flatMap(([name, value]): [string, Json][] => {
    const shape = branch.properties.get(name);
    // Where the root is a choice, a strict model writes null for the arguments of the options that it did not take.
    const refusesNull = (): boolean =>
      shape
        ? !checker.matches(shape.schemas, null)
        : written.path === '' && checker.arguments.names.has(name);
    if (value !== null || branch.required.has(name) || !refusesNull())
      return [
        [name, collect(repairValue(checker, member(name, value), shape ?? branch.otherProperties), repairs)],
      ];
    repairs.push({
      path: childPointer(written.path, name),
      message: 'left out an optional argument that was null',
    });
    return [];
  });
  return { value: Object.fromEntries(entries), repairs };
}

function membersOf(container: Written): (key: string | number, value: Json) => Written {
  let texts: Map<string | number, string> | undefined;
  return (key, value) => ({
    value,
    path: childPointer(container.path, key),
    text: () => (texts ??= memberTexts(container.text())).get(key) ?? canonicalJson(value),
  });
}

function collect(mended: Repaired, repairs: Repair[]): Json {
  if (repairs.length < SCHEMA_LIMITS.repairs) repairs.push(...mended.repairs);
  return mended.value;
}

function after(messages: string[], path: string, { value, repairs }: Repaired): Repaired {
  return { value, repairs: [...messages.map((message) => ({ path, message })), ...repairs] };
}
