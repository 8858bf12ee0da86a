import { _, type CodeKeywordDefinition } from 'ajv';
import type { Json, JsonObject } from '../../core/json.ts';
import { canonical, isNumeric } from './values.ts';

type Container = JsonObject | Json[];
type Numeric = number | bigint;

/** Where the numeric copy of a container came from. */
const originals = new WeakMap<object, Container>();

export function holdsBigInt(value: Json | undefined): boolean {
  if (typeof value !== 'object' || value === null) return typeof value === 'bigint';
  if (Array.isArray(value)) return value.some(holdsBigInt);
  for (const key in value) if (holdsBigInt(value[key])) return true;
  return false;
}

/** ajv knows no BigInt, so it checks a copy with doubles; the keywords below look through to the original. */
export function numericCopy(value: Json): Json {
  if (typeof value === 'bigint')
    return Math.max(-Number.MAX_VALUE, Math.min(Number(value), Number.MAX_VALUE));
  if (typeof value !== 'object' || value === null) return value;
  const copy = Array.isArray(value)
    ? value.map(numericCopy)
    : Object.fromEntries(Object.entries(value).map(([key, member]) => [key, numericCopy(member)]));
  originals.set(copy, value);
  return copy;
}

/** In place of ajv's own: exact for big integers and decimal steps, and linear for `uniqueItems`. */
export const EXACT_KEYWORDS: readonly (CodeKeywordDefinition & { keyword: string })[] = [
  exact('minimum', 'number', (bound: Numeric) => (value: Numeric) => value >= bound),
  exact('maximum', 'number', (bound: Numeric) => (value: Numeric) => value <= bound),
  exact('exclusiveMinimum', 'number', (bound: Numeric) => (value: Numeric) => value > bound),
  exact('exclusiveMaximum', 'number', (bound: Numeric) => (value: Numeric) => value < bound),
  exact('multipleOf', 'number', (step: Numeric) => (value: Numeric) => isMultiple(value, step)),
  exact('enum', undefined, oneOf),
  exact('const', undefined, (only: Json) => oneOf([only])),
  exact('uniqueItems', 'array', (wanted: boolean) => (items: Json[]) => !wanted || isUnique(items)),
];

function exact<Setting, Value>(
  keyword: string,
  type: 'number' | 'array' | undefined,
  prepare: (setting: Setting) => (value: Value) => boolean,
): CodeKeywordDefinition & { keyword: string } {
  return {
    keyword,
    type,
    code(cxt) {
      const holds = prepare(cxt.schema as Setting);
      const test = (value: Json, parent: object | undefined, key: string): boolean =>
        holds(originalOf(value, parent, key) as Value);
      const name = cxt.gen.scopeValue('keyword', { ref: test });
      cxt.pass(_`${name}(${cxt.data}, ${cxt.it.parentData}, ${cxt.it.parentDataProperty})`);
    },
  };
}

function originalOf(value: Json, parent: object | undefined, key: string): Json {
  if (typeof value === 'object' && value !== null) return originals.get(value) ?? value;
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER || !parent) return value;
  return (originals.get(parent) as JsonObject | undefined)?.[key] ?? value;
}

function oneOf(allowed: Json[]): (value: Json) => boolean {
  const texts = new Set(allowed.filter((item) => typeof item === 'string'));
  const others = new Set(allowed.map(canonical));
  return (value) => (typeof value === 'string' ? texts.has(value) : others.has(canonical(value)));
}

function isUnique(items: Json[]): boolean {
  return new Set(items.map(canonical)).size === items.length;
}

/** In decimal, as the numbers were written: 19.99 is a multiple of 0.01. */
function isMultiple(value: Numeric, step: Numeric): boolean {
  if (!isNumeric(value)) return false;
  const [dividend, divisor] = [decimal(value), decimal(step)];
  const least = Math.min(dividend.exponent, divisor.exponent);
  const scaled = ({ digits, exponent }: Decimal): bigint => digits * 10n ** BigInt(exponent - least);
  return scaled(dividend) % scaled(divisor) === 0n;
}

interface Decimal {
  digits: bigint;
  exponent: number;
}

function decimal(value: Numeric): Decimal {
  const [mantissa = '', exponent = '0'] = String(value).split('e');
  const [whole = '', fraction = ''] = mantissa.split('.');
  return { digits: BigInt(whole + fraction), exponent: Number(exponent) - fraction.length };
}
