import type { JsonPath } from '../../core/arguments.ts';
import { isJsonObject, type Json } from '../../core/json.ts';
import type { Condition, Expression, Template } from './definition.ts';
import { parseText } from './expression.ts';
import type { Reader } from './reader.ts';

export function compileTemplate(raw: Json, path: JsonPath, reader: Reader): Template {
  if (Array.isArray(raw))
    return { kind: 'array', items: raw.map((item, at) => compileTemplate(item, [...path, at], reader)) };
  if (isJsonObject(raw)) {
    const entries = Object.entries(raw);
    // YAML reads a bare {{a.b}} as a map whose only key is another map.
    if (entries.length === 1 && entries.every(([key, value]) => value === null && /^\{.*\}$/.test(key)))
      reader.error(path, 'a template needs quotes around it in YAML: "{{…}}"');
    const members = entries.map(
      ([key, value]) => [key, compileTemplate(value, [...path, key], reader)] as const,
    );
    return { kind: 'object', members };
  }
  if (typeof raw !== 'string' || !raw.includes('{{')) return { kind: 'constant', value: raw };
  try {
    const parts = parseText(raw, reader.locate(path));
    const [only] = parts;
    return parts.length === 1 && typeof only === 'object'
      ? { kind: 'expression', expression: only }
      : { kind: 'text', parts };
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    reader.error(path, error.message);
    return { kind: 'constant', value: null };
  }
}

export function expressionsOf(template: Template | undefined): Expression[] {
  switch (template?.kind) {
    case 'expression':
      return [template.expression];
    case 'text':
      return template.parts.filter((part) => typeof part !== 'string');
    case 'array':
      return template.items.flatMap(expressionsOf);
    case 'object':
      return template.members.flatMap(([, member]) => expressionsOf(member));
    default:
      return [];
  }
}

export function expressionsOfCondition(condition: Condition): Expression[] {
  const operand = condition.operator === 'matches' ? undefined : condition.operand;
  return [...expressionsOf(condition.value), ...expressionsOf(operand)];
}

export function usesItem({ references }: Expression): boolean {
  return references.some(({ root }) => root === 'item' || root === 'index');
}
