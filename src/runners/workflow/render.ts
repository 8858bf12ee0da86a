import { Failure } from '../../core/errors.ts';
import { textOf } from '../../core/json-values.ts';
import { parseJson, type Json } from '../../core/json.ts';
import { memberOf } from '../../skill/schema/pointer.ts';
import type { Expression, Reference, Template } from '../../skill/workflow/definition.ts';
import type { Scope } from './scope.ts';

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
