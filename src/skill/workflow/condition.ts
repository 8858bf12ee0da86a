import { createRequire } from 'node:module';
import type { RE2JS } from 're2js';
import type { JsonPath } from '../../core/arguments.ts';
import { messageOf } from '../../core/errors.ts';
import { isJsonObject, type Json } from '../../core/json.ts';
import type { Condition } from './definition.ts';
import { WORKFLOW_LIMITS } from './limits.ts';
import type { Reader } from './reader.ts';
import { compileTemplate } from './template.ts';

const OPERATORS = ['equals', 'not_equals', 'contains', 'matches'] as const;

/** Reads a `when`: one condition or a list of them. */
export function parseConditions(raw: Json | undefined, path: JsonPath, reader: Reader): Condition[] {
  if (raw === undefined) return [];
  if (Array.isArray(raw)) return raw.flatMap((one, at) => parseConditions(one, [...path, at], reader));
  if (!isJsonObject(raw) || raw.value === undefined || !OPERATORS.some((operator) => operator in raw)) {
    reader.error(path, `a condition needs a value and one of ${OPERATORS.join(', ')}`);
    return [];
  }
  reader.allowKeys(raw, path, ['value', ...OPERATORS]);
  const value = compileTemplate(raw.value, [...path, 'value'], reader);
  return OPERATORS.flatMap((operator): Condition[] => {
    const operand = raw[operator];
    const at = [...path, operator];
    if (operand === undefined) return [];
    if (operator !== 'matches') return [{ operator, value, operand: compileTemplate(operand, at, reader) }];
    try {
      return [{ operator, value, pattern: compilePattern(operand) }];
    } catch (error) {
      reader.error(at, `matches needs a regular expression in RE2 syntax: ${messageOf(error)}`);
      return [];
    }
  });
}

/** RE2 matches in linear time. It is large, so only a workflow that has a pattern loads it. */
function compilePattern(source: Json): RE2JS {
  if (typeof source !== 'string') throw new Error('put it in quotes');
  if (source.includes('{{')) throw new Error('it cannot hold a template');
  if (source.length > WORKFLOW_LIMITS.patternCharacters)
    throw new Error(`it is longer than ${WORKFLOW_LIMITS.patternCharacters} characters`);
  const re2 = createRequire(import.meta.url)('re2js') as { RE2JS: typeof RE2JS };
  return re2.RE2JS.compile(source);
}
