import { createRequire } from 'node:module';
import type { RE2JS } from 're2js';
import type { JsonPath } from '../core/arguments.ts';
import { messageOf } from '../core/errors.ts';
import {
  endOfString,
  isJsonObject,
  type Json,
  type JsonObject,
  parseJson,
  stringifyJson,
} from '../core/json.ts';
import { closestMatch } from '../schema/values.ts';
import {
  type Condition,
  type Expression,
  type Reference,
  type SourceLocation,
  type Template,
  WORKFLOW_LIMITS,
} from './workflow/definition.ts';

export interface WorkflowFinding {
  path: JsonPath;
  severity: 'error' | 'warning';
  message: string;
}

export type Locate = (path: JsonPath) => SourceLocation;

/** Collects what is wrong with a workflow as it is read, so that its author sees all of it at once. */
export class ParseContext {
  readonly findings: WorkflowFinding[] = [];
  readonly stepIds = new Set<string>();

  constructor(readonly locate: Locate) {}

  error(path: JsonPath, message: string): void {
    this.findings.push({ path, severity: 'error', message });
  }

  /** An unknown key is an error: with `when` misspelt, a step would run that should not. */
  allowKeys(raw: JsonObject, path: JsonPath, known: readonly string[]): void {
    for (const key of Object.keys(raw).filter((key) => !known.includes(key))) {
      const likely = closestMatch(key, known);
      const hint = likely ? `did you mean "${likely}"?` : `the keys here are ${known.join(', ')}`;
      this.error([...path, key], `unknown key "${key}"; ${hint}`);
    }
  }
}

export function compileTemplate(raw: Json, path: JsonPath, reader: ParseContext): Template {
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

/** Splits text into plain pieces and `{{…}}` expressions. Throws `SyntaxError`. */
export function parseText(text: string, place: SourceLocation): (string | Expression)[] {
  const parts: (string | Expression)[] = [];
  let from = 0;
  for (let open = text.indexOf('{{'); open !== -1; open = text.indexOf('{{', from)) {
    // In `{{{request.id}}}`, the outer braces are text.
    while (text[open + 2] === '{') open++;
    const { terms, end } = splitTerms(text, open + 2);
    parts.push(text.slice(from, open), parseExpression(terms, text.slice(open, end), place));
    from = end;
  }
  return [...parts, text.slice(from)].filter((part) => part !== '');
}

/** The terms between `??`, up to the closing braces. A default may hold braces and quotes of its own. */
function splitTerms(text: string, start: number): { terms: string[]; end: number } {
  const terms: string[] = [];
  let from = start;
  let depth = 0;
  for (let at = start; at < text.length; at++) {
    const char = text[at];
    if (char === '"') at = endOfString(text, at) - 1;
    else if (char === "'") at = Math.max(at, text.indexOf("'", at + 1));
    else if (char === '{') depth++;
    else if (char === '}' && depth > 0) depth--;
    else if (text.startsWith('??', at) || text.startsWith('}}', at)) {
      terms.push(text.slice(from, at).trim());
      from = ++at + 1;
      if (char === '}') return { terms, end: from };
    }
  }
  throw new SyntaxError(`${text.slice(start - 2, start + 40)} is never closed with }}`);
}

const LITERAL = /^(?:["'[{\d-]|(?:true|false|null)$)/;

function parseExpression(terms: string[], source: string, place: SourceLocation): Expression {
  const last = terms.at(-1) as string;
  const defaultJson = LITERAL.test(last) ? parseLiteral(last, source) : undefined;
  const paths = defaultJson === undefined ? terms : terms.slice(0, -1);
  return { source, references: paths.map((path) => parseReference(path, source)), defaultJson, place };
}

function parseLiteral(term: string, source: string): string {
  if (/^'[^']*'$/.test(term)) return stringifyJson(term.slice(1, -1));
  try {
    return stringifyJson(parseJson(term));
  } catch {
    throw new SyntaxError(`in ${source}, the default ${term} is not a JSON value`);
  }
}

const SEGMENT = /\.([\p{L}\p{M}\p{N}_$@-]+)|\[(\d+)\]|\["([^"]*)"\]|\['([^']*)'\]/guy;

function parseReference(term: string, source: string): Reference {
  const segments = [...`.${term}`.matchAll(SEGMENT)];
  if (segments.map(([whole]) => whole).join('') !== `.${term}`)
    throw new SyntaxError(`${source} is not a path such as {{request.items[0].sku ?? "default"}}`);
  const [root, ...path] = segments.map(([, name, index, double, single]) =>
    index === undefined ? (name ?? double ?? single ?? '') : Number(index),
  );
  if (root === 'request' || root === 'context' || root === 'item' || root === 'index') return { root, path };
  if (root !== 'steps')
    throw new SyntaxError(
      `in ${source}, "${root}" is not request, steps, item, index or context (a default text needs quotes)`,
    );
  const [step = 'ID', output, ...rest] = path;
  if (output !== 'output') throw new SyntaxError(`${source} must begin with steps.${step}.output`);
  return { root, step: String(step), path: rest };
}

const OPERATORS = ['equals', 'not_equals', 'contains', 'matches'] as const;

/** Reads a `when`: one condition or a list of them. */
export function parseConditions(raw: Json | undefined, path: JsonPath, reader: ParseContext): Condition[] {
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
