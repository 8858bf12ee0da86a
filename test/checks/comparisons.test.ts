import { describe, expect, test } from 'vitest';
import { inputBreaks, outputBreaks } from '../../src/checks/breaking-changes.ts';
import {
  describeDifferences,
  diffJson,
  exactDifferences,
  subsetDifferences,
} from '../../src/checks/json-diff.ts';
import type { Json, JsonObject } from '../../src/core/json.ts';

describe('expected and received values', () => {
  test.each<[Json, Json, exact: boolean, subset: boolean]>([
    [{ a: 1, b: 2 }, { b: 2, a: 1 }, true, true],
    [{ a: { b: 1 } }, { a: { b: 1, c: 2 } }, false, true],
    [{ a: null }, {}, false, false],
    [{ constructor: {} }, {}, false, false],
    [1, '1', false, false],
    [[], {}, false, false],
    [2026010100000000001n, 2026010100000000002n, false, false],
    [[2, 1], [1, 2, 3], false, true],
    [[1, 1], [1, 2], false, false],
    [[1, 1], [2, 1], false, false],
    [[{ a: 1 }, { a: 1, b: 2 }], [{ a: 1, b: 2 }, { a: 1 }], false, true],
  ])('pair %#', (expected, received, exact, subset) => {
    expect(exactDifferences(expected, received).length === 0).toBe(exact);
    expect(subsetDifferences(expected, received).length === 0).toBe(subset);
  });

  test('an integer is equal to the same bigint', () => {
    expect(exactDifferences({ n: 2 ** 53 }, { n: 2n ** 53n })).toEqual([]);
  });

  test('the differ reports array indexes as numbers, and stops when asked', () => {
    const found: unknown[] = [];
    diffJson(
      { 0: [1], b: 1 },
      { 0: [2, 3], b: 2 },
      (path, ...values) => found.push([[...path], ...values]) < 2,
    );
    expect(found).toEqual([
      [['0', 0], 1, 2],
      [['0', 1], undefined, 3],
    ]);
  });

  test('long strings are shown from near their first difference', () => {
    const same = 'x'.repeat(5000);
    expect(describeDifferences(exactDifferences([`${same}a`], [`${same}b`]))).toMatch(
      /^at \/0\n.*…x{40}a"\n.*…x{40}b"$/,
    );
  });
});

describe('schema changes', () => {
  const field = (schema: JsonObject, required = false): JsonObject => ({
    type: 'object',
    properties: { a: schema },
    required: required ? ['a'] : [],
  });
  const [string, integer, number] = [{ type: 'string' }, { type: 'integer' }, { type: 'number' }];
  const tree = { type: 'object', properties: { left: { $ref: '#' }, right: { $ref: '#' } } };

  test.each<[string, JsonObject, JsonObject, breaksInput: boolean, breaksOutput: boolean]>([
    ['no change in a recursive schema', tree, tree, false, false],
    ['a new optional field', { type: 'object' }, field(string), false, false],
    ['a new required field', { type: 'object' }, field(string, true), true, false],
    ['a new required field with a default', { type: 'object' }, field({ default: 1 }, true), false, false],
    ['a field is removed', field(string), { type: 'object' }, true, true],
    ['a field is no longer required', field(string, true), field(string), false, true],
    ['another type', field(string), field(number), true, true],
    ['a wider type', field(integer), field(number), false, true],
    ['null is allowed', field(string), field({ anyOf: [string, { type: 'null' }] }), false, true],
    ['fewer choices', field({ enum: [1, 2] }), field({ enum: [1] }), true, false],
    ['more choices', field({ enum: [1] }), field({ enum: [1, 2] }), false, true],
    [
      'the same choices, reordered',
      field({ oneOf: [{ const: 1 }, { const: 2 }] }),
      field({ enum: [2, 1] }),
      false,
      false,
    ],
    [
      'the same choices, written as oneOf',
      field({ enum: [2, 1] }),
      field({ oneOf: [{ const: 1 }, { const: 2 }] }),
      false,
      false,
    ],
    [
      'a finer step',
      field({ ...number, multipleOf: 0.1 }),
      field({ ...number, multipleOf: 0.01 }),
      false,
      true,
    ],
    ['a tighter bound', field({ ...number, maximum: 9 }), field({ ...number, maximum: 5 }), true, false],
    ['a new pattern', field(string), field({ ...string, pattern: '^a' }), true, false],
    ['a new description', field(string), field({ ...string, description: 'A.' }), false, false],
    [
      'deep in a list',
      field({ type: 'array', items: field(string) }),
      field({ type: 'array', items: field(number) }),
      true,
      true,
    ],
    [
      'additional fields are no longer allowed',
      { ...field(string), additionalProperties: true },
      field(string),
      true,
      false,
    ],
  ])('%s', (_change, before, after, breaksInput, breaksOutput) => {
    expect(inputBreaks(before, after).length > 0).toBe(breaksInput);
    expect(outputBreaks(before, after).length > 0).toBe(breaksOutput);
  });
});
