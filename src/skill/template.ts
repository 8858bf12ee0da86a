import { createRequire } from 'node:module';
import type { RE2JS } from 're2js';
import type { JsonPath } from '../core/arguments.ts';
import { messageOf, type Problem } from '../core/errors.ts';
import {
  endOfString,
  isJsonObject,
  type Json,
  type JsonObject,
  parseJson,
  stringifyJson,
} from '../core/json.ts';
import { closestMatch } from '../schema/values.ts';

/** A JSON value with `{{…}}` placeholders, compiled at load time. Only the skill author's text is ever compiled. */
export type Template =
  | { kind: 'constant'; value: Exclude<Json, object> }
  | { kind: 'expression'; expression: Expression }
  | { kind: 'text'; parts: readonly (string | Expression)[] }
  | { kind: 'array'; items: readonly Template[] }
  | { kind: 'object'; members: readonly (readonly [string, Template])[] };

/** One placeholder, such as `{{a ?? b ?? "default"}}`. */
export interface Expression {
  readonly source: string;
  readonly references: readonly Reference[];
  /** Stored as JSON text, so that calls never share a mutable value. */
  readonly defaultJson?: string;
  readonly location: SourceLocation;
}

export type Reference =
  | { root: 'request' | 'context' | 'item' | 'index'; path: JsonPath }
  | { root: 'steps'; step: string; path: JsonPath };

export type Condition =
  | { operator: Exclude<(typeof OPERATORS)[number], 'matches'>; value: Template; operand: Template }
  | { operator: 'matches'; value: Template; pattern: RE2JS };

export type SourceLocation = Pick<Problem, 'file' | 'line'>;

/** Collects parse errors, so that the author sees all of them at once. */
export class ParseContext {
  readonly errors: { path: JsonPath; message: string }[] = [];

  constructor(readonly locate: (path: JsonPath) => SourceLocation) {}

  error(path: JsonPath, message: string): void {
    this.errors.push({ path, message });
  }

  /** Unknown keys are errors, not warnings: with a misspelled `when`, a step would run unconditionally. */
  checkKeys(raw: JsonObject, path: JsonPath, known: readonly string[]): void {
    for (const key of Object.keys(raw).filter((key) => !known.includes(key))) {
      const closest = closestMatch(key, known);
      const hint = closest ? `did you mean "${closest}"?` : `the allowed keys are ${known.join(', ')}`;
      this.error([...path, key], `unknown key "${key}"; ${hint}`);
    }
  }
}

export function compileTemplate(raw: Json, path: JsonPath, context: ParseContext): Template {
  if (Array.isArray(raw))
    return {
      kind: 'array',
      items: raw.map((item, index) => compileTemplate(item, [...path, index], context)),
    };
  if (isJsonObject(raw)) {
    const entries = Object.entries(raw);
    // YAML parses an unquoted {{a.b}} as a map whose only key is another map.
    if (entries.length === 1 && entries.every(([key, value]) => value === null && /^\{.*\}$/.test(key)))
      context.error(path, 'a template needs quotes around it in YAML: "{{…}}"');
    const members = entries.map(
      ([key, value]) => [key, compileTemplate(value, [...path, key], context)] as const,
    );
    return { kind: 'object', members };
  }
  if (typeof raw !== 'string' || !raw.includes('{{')) return { kind: 'constant', value: raw };
  try {
    const parts = parseText(raw, context.locate(path));
    const [only] = parts;
    return parts.length === 1 && typeof only === 'object'
      ? { kind: 'expression', expression: only }
      : { kind: 'text', parts };
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    context.error(path, error.message);
    return { kind: 'constant', value: null };
  }
}

/** JavaScript compares a `bigint` with a number exactly. */
export const COMPARISONS = {
  less_than: (value, limit) => value < limit,
  greater_than: (value, limit) => value > limit,
  at_least: (value, limit) => value >= limit,
  at_most: (value, limit) => value <= limit,
} satisfies Record<string, (value: number | bigint, limit: number | bigint) => boolean>;

const OPERATORS = [
  ...(['equals', 'not_equals', 'contains', 'matches'] as const),
  ...(Object.keys(COMPARISONS) as (keyof typeof COMPARISONS)[]),
];
/** Matching time is proportional to the length of the pattern as well as that of the text. */
const MAX_PATTERN_CHARS = 1000;

/** Parses a `when` value: one condition or a list of conditions. */
export function parseConditions(raw: Json | undefined, path: JsonPath, context: ParseContext): Condition[] {
  if (raw === undefined) return [];
  if (Array.isArray(raw))
    return raw.flatMap((item, index) => parseConditions(item, [...path, index], context));
  if (!isJsonObject(raw) || raw.value === undefined || !OPERATORS.some((operator) => operator in raw)) {
    context.error(path, `a condition needs a value and one of ${OPERATORS.join(', ')}`);
    return [];
  }
  context.checkKeys(raw, path, ['value', ...OPERATORS]);
  const value = compileTemplate(raw.value, [...path, 'value'], context);
  return OPERATORS.flatMap((operator): Condition[] => {
    const operand = raw[operator];
    const operandPath = [...path, operator];
    if (operand === undefined) return [];
    if (operator !== 'matches') {
      const template = compileTemplate(operand, operandPath, context);
      if (operator in COMPARISONS && template.kind !== 'expression' && !isNumber(operand))
        context.error(operandPath, `${operator} needs a number, or a template that evaluates to one`);
      return [{ operator, value, operand: template }];
    }
    try {
      return [{ operator, value, pattern: compilePattern(operand) }];
    } catch (error) {
      context.error(operandPath, `matches needs a regular expression in RE2 syntax: ${messageOf(error)}`);
      return [];
    }
  });
}

export function isNumber(value: Json): value is number | bigint {
  return typeof value === 'number' || typeof value === 'bigint';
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

/** RE2 matches in linear time. The library is large, so it is loaded on first use. */
function compilePattern(source: Json): RE2JS {
  if (typeof source !== 'string') throw new Error('put it in quotes');
  if (source.includes('{{')) throw new Error('it cannot contain a template');
  if (source.length > MAX_PATTERN_CHARS) throw new Error(`it is longer than ${MAX_PATTERN_CHARS} characters`);
  const re2 = createRequire(import.meta.url)('re2js') as { RE2JS: typeof RE2JS };
  return re2.RE2JS.compile(source);
}

/** Splits a string into literal text and `{{…}}` expressions. Throws `SyntaxError`. */
function parseText(text: string, location: SourceLocation): (string | Expression)[] {
  const parts: (string | Expression)[] = [];
  let from = 0;
  for (let open = text.indexOf('{{'); open !== -1; open = text.indexOf('{{', from)) {
    // In `{{{request.id}}}`, the outer braces are literal text.
    while (text[open + 2] === '{') open++;
    const { terms, end } = splitTerms(text, open + 2);
    parts.push(text.slice(from, open), parseExpression(terms, text.slice(open, end), location));
    from = end;
  }
  return [...parts, text.slice(from)].filter((part) => part !== '');
}

/** Splits at each `??`, up to the closing braces. A default value can itself contain braces and quotes. */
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

function parseExpression(terms: string[], source: string, location: SourceLocation): Expression {
  const last = terms.at(-1) as string;
  const defaultJson = LITERAL.test(last) ? parseLiteral(last, source) : undefined;
  const paths = defaultJson === undefined ? terms : terms.slice(0, -1);
  return { source, references: paths.map((path) => parseReference(path, source)), defaultJson, location };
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
  const [root, ...path] = segments.map(([, name, index, doubleQuoted, singleQuoted]) =>
    index === undefined ? (name ?? doubleQuoted ?? singleQuoted ?? '') : Number(index),
  );
  if (root === 'request' || root === 'context' || root === 'item' || root === 'index') return { root, path };
  if (root !== 'steps')
    throw new SyntaxError(
      `in ${source}, "${root}" is not request, steps, item, index or context (a string default needs quotes)`,
    );
  const [step = 'ID', output, ...rest] = path;
  if (output !== 'output') throw new SyntaxError(`${source} must begin with steps.${step}.output`);
  return { root, step: String(step), path: rest };
}
