import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, parseJson, textOf } from '../core/json.ts';
import { canonicalJson, memberOf } from '../schema/values.ts';
import type { Condition, Expression, Reference, Template } from './workflow/definition.ts';

/** What a template can draw on. */
export interface Scope {
  readonly request: Json;
  readonly context: JsonObject;
  /** By step id. A step that was skipped has no entry. */
  readonly outputs: ReadonlyMap<string, Json>;
  readonly item?: Json;
  readonly index?: number;
}

/** Fills a template. Values are put in as they are and never read again, so a caller's text stays text. */
export function render(template: Template, scope: Scope): Json {
  switch (template.kind) {
    case 'constant':
      return template.value;
    case 'expression':
      return valueOf(template.expression, scope);
    case 'text':
      return template.parts
        .map((part) => (typeof part === 'string' ? part : textOf(valueOf(part, scope))))
        .join('');
    case 'array':
      return template.items.map((item) => render(item, scope));
    case 'object':
      return Object.fromEntries(template.members.map(([key, member]) => [key, render(member, scope)]));
  }
}

/** The same, but a whole-value template of a field that is not there gives `undefined`. */
export function renderOptional(template: Template, scope: Scope): Json | undefined {
  return template.kind === 'expression' ? evaluate(template.expression, scope) : render(template, scope);
}

/** An argument whose value is not there is left out if `mayBeAbsent`; the step's schema has the last word. */
export function renderInputs(
  template: Template,
  scope: Scope,
  mayBeAbsent: (reference: Reference) => boolean,
): Json {
  if (template.kind !== 'object') return render(template, scope);
  const members = template.members.flatMap(([key, member]): [string, Json][] => {
    const value = renderOptional(member, scope);
    if (value !== undefined) return [[key, value]];
    const optional = member.kind === 'expression' && member.expression.references.every(mayBeAbsent);
    return optional ? [] : [[key, render(member, scope)]];
  });
  return Object.fromEntries(members);
}

function valueOf(expression: Expression, scope: Scope): Json {
  const value = evaluate(expression, scope);
  if (value === undefined) throw lacking(expression, 'names a field that is not there');
  return value;
}

function evaluate(expression: Expression, scope: Scope): Json | undefined {
  const { references, defaultJson } = expression;
  let value: Json | undefined;
  for (const reference of references) {
    value = reference.path.reduce(fieldOf, rootOf(reference, scope));
    if (value !== undefined && value !== null) return value;
  }
  if (defaultJson !== undefined) return parseJson(defaultJson);
  const last = references.at(-1);
  if (last?.root === 'steps' && references.every((reference) => rootOf(reference, scope) === undefined))
    throw lacking(expression, `needs the output of step "${last.step}", which was skipped`);
  return value;
}

function fieldOf(value: Json | undefined, key: string | number): Json | undefined {
  return Array.isArray(value) && key === 'length' ? value.length : memberOf(value, String(key));
}

function rootOf(reference: Reference, scope: Scope): Json | undefined {
  return reference.root === 'steps' ? scope.outputs.get(reference.step) : scope[reference.root];
}

function lacking({ source }: Expression, why: string): Failure {
  return new Failure('EXEC_FAILED', `${source} ${why}, and gives no default (such as "?? null").`);
}

export function conditionsMatch(conditions: readonly Condition[], scope: Scope): boolean {
  return conditions.every((condition) => holds(condition, scope));
}

function holds(condition: Condition, scope: Scope): boolean {
  const value = renderOptional(condition.value, scope);
  if (value === undefined) return condition.operator === 'not_equals';
  if (condition.operator === 'matches')
    return typeof value !== 'object' && condition.pattern.test(textOf(value));
  const operand = render(condition.operand, scope);
  if (condition.operator === 'contains') return contains(value, operand);
  return (canonicalJson(value) === canonicalJson(operand)) === (condition.operator === 'equals');
}

function contains(whole: Json, part: Json): boolean {
  if (Array.isArray(whole)) return whole.map(canonicalJson).includes(canonicalJson(part));
  if (typeof part === 'object') return false;
  if (isJsonObject(whole)) return Object.hasOwn(whole, textOf(part));
  return typeof whole === 'string' && whole.includes(textOf(part));
}
