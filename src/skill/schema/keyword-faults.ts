import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import { hasType, isNumeric, quote, TYPES } from './values.ts';
import { FORMATS } from './formats.ts';
import { KEYWORDS, listOf, type KeywordKind } from './keywords.ts';
import { likelyWord } from './likely-word.ts';
import { isPattern } from './patterns.ts';

interface Fault {
  severity: 'error' | 'warning';
  message: string;
}

/** What is wrong with the value of one keyword of `schema`. */
export function faultOf(keyword: string, value: Json, schema: JsonObject): Fault | undefined {
  const rule = BY_KEYWORD[keyword] ?? BY_KIND[KEYWORDS.get(keyword) ?? 'annotation'];
  if (rule && !rule.holds(value)) return error(`${keyword} must be ${rule.expected}, got ${quote(value)}`);
  if (keyword === 'type') return typeFault(value);
  if (keyword === 'format') return formatFault(value as string);
  if (keyword === 'pattern') return patternFault([value as string]);
  if (keyword === 'patternProperties') return patternFault(Object.keys(value as JsonObject));
  if (keyword === 'default' && value !== null && !hasAnyType(value, schema))
    return warning(
      `the default ${quote(value)} is not of type ${quote(schema.type ?? '')}, so it is not used`,
    );
  const stray = keyword === 'enum' ? listOf(value).find((item) => !hasAnyType(item, schema)) : undefined;
  if (stray === undefined) return undefined;
  return warning(
    `the enum value ${quote(stray)} is not of type ${quote(schema.type ?? '')}, so it never matches`,
  );
}

interface Rule {
  expected: string;
  holds(value: Json): boolean;
}

const isNames = (value: Json): boolean =>
  Array.isArray(value) && value.every((name) => typeof name === 'string');
const FILLED_LIST: Rule = {
  expected: 'a list that is not empty',
  holds: (value) => Array.isArray(value) && value.length > 0,
};

const BY_KIND: Partial<Record<KeywordKind, Rule>> = {
  schemaList: FILLED_LIST,
  schemaMap: { expected: 'a mapping from names to schemas', holds: isJsonObject },
  count: {
    expected: 'a whole number, 0 or more',
    holds: (value) => Number.isInteger(value) && (value as number) >= 0,
  },
  number: { expected: 'a number', holds: isNumeric },
  boolean: { expected: 'true or false', holds: (value) => typeof value === 'boolean' },
  text: { expected: 'text', holds: (value) => typeof value === 'string' },
};

const BY_KEYWORD: Partial<Record<string, Rule>> = {
  enum: FILLED_LIST,
  required: { expected: 'a list of property names', holds: isNames },
  multipleOf: { expected: 'a number above 0', holds: (value) => isNumeric(value) && value > 0 },
  dependentRequired: {
    expected: 'a mapping from a name to a list of names',
    holds: (value) => isJsonObject(value) && Object.values(value).every(isNames),
  },
  $schema: {
    expected: 'the address of JSON Schema 2020-12 or draft-07',
    holds: (value) => typeof value === 'string' && value.includes('json-schema.org/'),
  },
};

function typeFault(value: Json): Fault | undefined {
  const unknown = listOf(value).find((type) => typeof type !== 'string' || !TYPES.includes(type));
  if (unknown === undefined) return undefined;
  const meant = typeof unknown === 'string' ? likelyWord(unknown, TYPES) : undefined;
  const advice = meant ? `did you mean "${meant}"?` : `use one of ${TYPES.join(', ')}`;
  return error(`${quote(unknown)} is not a type; ${advice}`);
}

function formatFault(format: string): Fault | undefined {
  if (Object.hasOwn(FORMATS, format)) return undefined;
  const meant = likelyWord(format, Object.keys(FORMATS));
  return warning(
    `the format "${format}" is unknown and not checked${meant ? `; did you mean "${meant}"?` : ''}`,
  );
}

function patternFault(patterns: string[]): Fault | undefined {
  const broken = patterns.find((pattern) => !isPattern(pattern));
  return broken === undefined ? undefined : error(`the pattern ${quote(broken)} is not a regular expression`);
}

function hasAnyType(value: Json, { type }: JsonObject): boolean {
  return type === undefined || listOf(type).some((name) => hasType(value, name));
}

const error = (message: string): Fault => ({ severity: 'error', message });
const warning = (message: string): Fault => ({ severity: 'warning', message });
