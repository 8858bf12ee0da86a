import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { type Json, parseJson, stringifyJson } from '../../src/core/json.ts';
import { conditionsMatch, render, renderInputs } from '../../src/skill/render.ts';
import { compileTemplate, parseConditions, ParseContext } from '../../src/skill/template.ts';

const newContext = () => new ParseContext(() => ({ file: 'workflow.yaml' }));
const scopeOf = (request: Json) => ({
  request,
  context: { user: 'ada' },
  outputs: new Map([['ran', { n: 1 }]]),
});

function fill(raw: Json, request: Json = {}, renderWith = render): Json {
  const context = newContext();
  const template = compileTemplate(raw, [], context);
  expect(context.errors).toEqual([]);
  return renderWith(template, scopeOf(request));
}

describe('for any value', () => {
  const options = { seed: 5, numRuns: 300 };
  const pieces = fc.constantFrom(
    '{{',
    '}}',
    '{',
    '}',
    '??',
    '"',
    "'",
    '\\',
    '$&',
    'request.secret',
    ' ',
    '中',
  );
  const text = fc.array(pieces).map((parts) => parts.join(''));
  const value = fc.oneof(fc.jsonValue() as fc.Arbitrary<Json>, fc.bigInt(2n ** 53n, 2n ** 80n), text);

  test('a template that is the whole value returns the value unchanged', () => {
    const property = fc.property(value, (v) => {
      expect(fill({ a: ['{{ request.v }}'] }, { v })).toEqual({ a: [v] });
    });
    fc.assert(property, options);
  });

  test("a caller's text is inserted verbatim and never expanded", () => {
    const property = fc.property(text, text, (a, b) => {
      expect(fill('<{{request.a}}{{request.b}}>', { a, b, secret: 'leak' })).toBe(`<${a}${b}>`);
    });
    fc.assert(property, options);
  });

  test('the value can be written as a default', () => {
    const property = fc.property(value, (v) => {
      const json = stringifyJson(v);
      expect(fill(`{{steps.skipped.output.x ?? ${json}}}`)).toEqual(parseJson(json));
    });
    fc.assert(property, options);
  });

  test('any text either compiles or is reported', () => {
    const property = fc.property(text, (source) => {
      const context = newContext();
      const template = compileTemplate(source, [], context);
      const isPlain = template.kind === 'constant' && context.errors.length === 0;
      expect(isPlain).toBe(!source.includes('{{'));
    });
    fc.assert(property, options);
  });
});

test.each<[string, Json]>([
  ['{{request.list[1].sku}}', 'b'],
  ['{{request.list.0.sku}}', 'a'],
  ['{{request.list.length}}', 2],
  ['{{request["a b"]}}', true],
  ['{{request.订单}}', 2026010100000000001n],
  ['id {{request.订单}}, {{request.list[0]}}', 'id 2026010100000000001, {"sku":"a"}'],
  ['{{request.zero ?? 5}}', 0],
  ['{{request.none}}', null],
  ["{{request.none ?? 'n/a'}}", 'n/a'],
  ['{{steps.skipped.output.n ?? steps.ran.output.n}}', 1],
  ['{{request.constructor ?? request.list.map ?? "own only"}}', 'own only'],
  ['{{context.user}}', 'ada'],
  ['{{"{{"}}name}}', '{{name}}'],
])('%s', (template, expected) => {
  const request = {
    list: [{ sku: 'a' }, { sku: 'b' }],
    'a b': true,
    订单: 2026010100000000001n,
    zero: 0,
    none: null,
  };
  expect(fill(template, request)).toEqual(expected);
});

test('__proto__ is a key like any other', () => {
  const filled = fill(
    JSON.parse('{"__proto__": "{{request.__proto__}}"}'),
    JSON.parse('{"__proto__": {"a": 1}}'),
  );
  expect(stringifyJson(filled)).toBe('{"__proto__":{"a":1}}');
});

test('a missing value is never rendered as placeholder text', () => {
  const asInputs: typeof render = (template, scope) => renderInputs(template, scope, () => true);
  expect(() => fill('Dear {{request.name}}')).toThrow('{{request.name}} refers to a missing field');
  expect(() => fill({ a: '{{steps.skipped.output}}' }, {}, asInputs)).toThrow('"skipped", which was skipped');
  expect(fill({ a: '{{request.a}}', b: '{{request.b}}' }, { b: 1 }, asInputs)).toStrictEqual({ b: 1 });
});

test.each<[Json | undefined, string, Json, boolean]>([
  [1, 'equals', 1, true],
  [1, 'equals', '1', false],
  [{ a: 1, b: [2] }, 'equals', { b: [2], a: 1 }, true],
  [2026010100000000001n, 'equals', 2026010100000000002n, false],
  ['ada', 'equals', '{{context.user}}', true],
  [false, 'not_equals', null, true],
  [undefined, 'equals', null, false],
  [undefined, 'not_equals', 'x', true],
  ['late parcel', 'contains', 'late', true],
  [['urgent'], 'contains', 'urge', false],
  [['urgent'], 'contains', 'urgent', true],
  [{ a: 1 }, 'contains', 'toString', false],
  ['an ORDER 12', 'matches', '(?i)order \\d+', true],
  [404, 'matches', '^4', true],
  [null, 'matches', 'null', false],
  [99.5, 'less_than', 100, true],
  [100, 'less_than', 100, false],
  [100, 'at_most', 100, true],
  [100, 'greater_than', 100, false],
  [100, 'at_least', 100, true],
  [1, 'at_least', '{{steps.ran.output.n}}', true],
  [9007199254740993n, 'greater_than', 9007199254740992, true],
  [2026010100000000002n, 'at_most', 2026010100000000001n, false],
  [undefined, 'less_than', 1, false],
  [null, 'at_most', 1, false],
  // A backtracking engine would not finish this one.
  [`${'a'.repeat(200)}!`, 'matches', '^(a+)+$', false],
])('condition %#', (v, operator, operand, expected) => {
  const context = newContext();
  const conditions = parseConditions({ value: '{{request.v}}', [operator]: operand }, [], context);
  expect(context.errors).toEqual([]);
  expect(conditionsMatch(conditions, scopeOf(v === undefined ? {} : { v }))).toBe(expected);
});

test('a comparison with something other than a number is an error', () => {
  const context = newContext();
  const conditions = parseConditions({ value: '{{request.v}}', greater_than: 100 }, [], context);
  expect(() => conditionsMatch(conditions, scopeOf({ v: '5000' }))).toThrow('compares numbers');
  parseConditions({ value: '{{request.v}}', at_most: 'ten' }, [], context);
  expect(context.errors).toMatchObject([{ message: expect.stringContaining('at_most needs a number') }]);
});
