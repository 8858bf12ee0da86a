import { textOf } from '../../core/json-values.ts';
import { isJsonObject, type Json } from '../../core/json.ts';
import { canonical } from '../../skill/schema/values.ts';
import type { Condition } from '../../skill/workflow/definition.ts';
import { render, renderOptional } from './render.ts';
import type { Scope } from './scope.ts';

export function allHold(conditions: readonly Condition[], scope: Scope): boolean {
  return conditions.every((condition) => holds(condition, scope));
}

function holds(condition: Condition, scope: Scope): boolean {
  const value = renderOptional(condition.value, scope);
  if (value === undefined) return condition.operator === 'not_equals';
  if (condition.operator === 'matches')
    return typeof value !== 'object' && condition.pattern.test(textOf(value));
  const operand = render(condition.operand, scope);
  if (condition.operator === 'contains') return contains(value, operand);
  return (canonical(value) === canonical(operand)) === (condition.operator === 'equals');
}

function contains(whole: Json, part: Json): boolean {
  if (Array.isArray(whole)) return whole.map(canonical).includes(canonical(part));
  if (typeof part === 'object') return false;
  if (isJsonObject(whole)) return Object.hasOwn(whole, textOf(part));
  return typeof whole === 'string' && whole.includes(textOf(part));
}
