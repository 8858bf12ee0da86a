import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, parseJson, textOf } from '../core/json.ts';
import { canonicalJson, memberOf } from '../schema/values.ts';
import {
  COMPARISONS,
  type Condition,
  type Expression,
  isNumber,
  type Reference,
  type Template,
} from './template.ts';

/** The values that a template can refer to. */
export interface TemplateScope {
  readonly request: Json;
  readonly context: JsonObject;
  /** Step outputs by step id. A skipped step has no entry. */
  readonly outputs: ReadonlyMap<string, Json>;
  readonly item?: Json;
  readonly index?: number;
}

/** Renders a template. Substituted values are never parsed again, so a caller cannot inject a placeholder. */
export function render(template: Template, scope: TemplateScope): Json {
  switch (template.kind) {
    case 'constant':
      return template.value;
    case 'expression':
      return evaluateRequired(template.expression, scope);
    case 'text':
      return template.parts
        .map((part) => (typeof part === 'string' ? part : textOf(evaluateRequired(part, scope))))
        .join('');
    case 'array':
      return template.items.map((item) => render(item, scope));
    case 'object':
      return Object.fromEntries(template.members.map(([key, member]) => [key, render(member, scope)]));
  }
}

/**
 * Renders the arguments of a call. An argument whose value is missing is omitted if `isOptional` allows that,
 * and the called skill's input schema then decides whether the call is valid.
 */
export function renderInputs(
  template: Template,
  scope: TemplateScope,
  isOptional: (reference: Reference) => boolean,
): Json {
  if (template.kind !== 'object') return render(template, scope);
  const members = template.members.flatMap(([key, member]): [string, Json][] => {
    const value = renderOptional(member, scope);
    if (value !== undefined) return [[key, value]];
    const canOmit = member.kind === 'expression' && member.expression.references.every(isOptional);
    return canOmit ? [] : [[key, render(member, scope)]];
  });
  return Object.fromEntries(members);
}

export function conditionsMatch(conditions: readonly Condition[], scope: TemplateScope): boolean {
  return conditions.every((condition) => conditionMatches(condition, scope));
}

/** False only if every condition can be evaluated, and one of them does not hold. */
export function conditionsMayMatch(conditions: readonly Condition[], scope: TemplateScope): boolean {
  try {
    const verdicts = conditions.map((each) =>
      canEvaluate(each, scope) ? conditionMatches(each, scope) : undefined,
    );
    return verdicts.includes(undefined) || !verdicts.includes(false);
  } catch {
    return true;
  }
}

function canEvaluate(condition: Condition, scope: TemplateScope): boolean {
  const value = render(condition.value, scope);
  if (value === null) return false;
  if (condition.operator === 'matches') return typeof value !== 'object';
  return condition.operator !== 'contains' || typeof value === 'string' || typeof value === 'object';
}

function conditionMatches(condition: Condition, scope: TemplateScope): boolean {
  const value = renderOptional(condition.value, scope);
  if (value === undefined) return condition.operator === 'not_equals';
  if (condition.operator === 'matches')
    return typeof value !== 'object' && condition.pattern.test(textOf(value));
  const operand = render(condition.operand, scope);
  const { operator } = condition;
  if (operator === 'contains') return contains(value, operand);
  if (operator === 'equals' || operator === 'not_equals')
    return (canonicalJson(value) === canonicalJson(operand)) === (operator === 'equals');
  if (value === null) return false;
  if (isNumber(value) && isNumber(operand)) return COMPARISONS[operator](value, operand);
  // Answering false would let the text "5000" pass a check for amounts over 100.
  throw new Failure(
    'EXEC_FAILED',
    `${operator} compares numbers, but its ${isNumber(value) ? 'limit' : 'value'} is not one.`,
  );
}

function contains(container: Json, element: Json): boolean {
  if (Array.isArray(container)) return container.map(canonicalJson).includes(canonicalJson(element));
  if (typeof element === 'object') return false;
  if (isJsonObject(container)) return Object.hasOwn(container, textOf(element));
  return typeof container === 'string' && container.includes(textOf(element));
}

/** Like `render`, but returns undefined if the template is a single expression whose field is missing. */
function renderOptional(template: Template, scope: TemplateScope): Json | undefined {
  return template.kind === 'expression' ? evaluate(template.expression, scope) : render(template, scope);
}

function evaluateRequired(expression: Expression, scope: TemplateScope): Json {
  const value = evaluate(expression, scope);
  if (value === undefined) throw missingValue(expression, 'refers to a missing field');
  return value;
}

function evaluate(expression: Expression, scope: TemplateScope): Json | undefined {
  const { references, defaultJson } = expression;
  let value: Json | undefined;
  for (const reference of references) {
    value = reference.path.reduce(fieldOf, rootOf(reference, scope));
    if (value !== undefined && value !== null) return value;
  }
  if (defaultJson !== undefined) return parseJson(defaultJson);
  const last = references.at(-1);
  if (last?.root === 'steps' && references.every((reference) => rootOf(reference, scope) === undefined))
    throw missingValue(expression, `needs the output of step "${last.step}", which was skipped`);
  return value;
}

function fieldOf(value: Json | undefined, key: string | number): Json | undefined {
  return Array.isArray(value) && key === 'length' ? value.length : memberOf(value, String(key));
}

function rootOf(reference: Reference, scope: TemplateScope): Json | undefined {
  return reference.root === 'steps' ? scope.outputs.get(reference.step) : scope[reference.root];
}

function missingValue({ source }: Expression, reason: string): Failure {
  return new Failure('EXEC_FAILED', `${source} ${reason}, and has no default (such as "?? null").`);
}
