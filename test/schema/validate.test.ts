import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Json, stringifyJson } from '../../src/core/json.ts';
import { isTrimmed, TRIM_LIMITS, trimResult } from '../../src/llm/trim.ts';
import { compileSchema } from '../../src/schema/compiled-schema.ts';
import { SCHEMA_LIMITS } from '../../src/schema/limits.ts';
import { sampleInput } from '../../src/schema/sample.ts';
import { issuesOf, validateOutput } from '../../src/schema/validate.ts';
import { schemaOf, send, sendOne } from './support.ts';

const BIG = 2026010100000000001n;
const isValid = (schema: unknown, value: Json) => issuesOf(schemaOf(schema), value).length === 0;

test('one error lists every invalid field with its expected and received value', () => {
  const properties = {
    user_id: { type: 'string' },
    tags: { type: 'array', items: { type: 'string' } },
    rows: { type: 'array', items: { properties: { day: { type: 'string', format: 'date' } } } },
    size: { type: 'integer', maximum: 5 },
  };
  const { error } = send(
    { properties, required: ['user_id'] },
    '{"tags": 7, "rows": [{"day": "2030-02-30"}], "size": 6, "colour": 1}',
  );
  expect(error.issues.map(({ path }: any) => path)).toEqual([
    '/user_id',
    '/tags',
    '/rows/0/day',
    '/size',
    '/colour',
  ]);
  expect(error.issues[1]).toEqual({ path: '/tags', expected: 'array', received: '7' });
  expect(error.message).toMatch(
    /^user_id is missing.*; tags must be an array, got the number 7; rows\[0\]\.day must be in date format/,
  );
});

test('a union reports the errors of the intended option, or else lists the options', () => {
  const option = (kind: string, field: string) => ({
    type: 'object',
    properties: { kind: { const: kind }, [field]: { type: 'integer' } },
    required: ['kind', field],
  });
  const shape = { oneOf: [option('circle', 'radius'), option('square', 'side')] };
  expect(sendOne(shape, '{"kind": "square"}').error.issues).toEqual([
    { path: '/x/side', expected: 'integer', received: 'missing' },
  ]);
  expect(sendOne(shape, '5').error.issues).toEqual([
    { path: '/x', expected: expect.stringMatching(/circle.* or .*square/), received: '5' },
  ]);
});

test.each([
  [{ type: 'integer', maximum: BIG }, BIG, BIG + 1n],
  [{ exclusiveMinimum: BIG }, BIG + 1n, BIG],
  [{ maximum: 2 ** 53 }, 2n ** 53n, 2n ** 53n + 1n],
  [{ enum: [BIG, 'a'] }, BIG, BIG + 1n],
  [{ const: { id: [BIG] } }, { id: [BIG] }, { id: [BIG + 1n] }],
  [{ items: { $ref: '#/$defs/odd' }, $defs: { odd: { not: { multipleOf: 2 } } } }, [BIG], [BIG + 1n]],
  [{ type: 'integer', minimum: 0 }, 10n ** 400n, -(10n ** 400n)],
  [
    { uniqueItems: true },
    [BIG, BIG + 1n, '1', 1],
    [
      { a: 1, b: BIG },
      { b: BIG, a: 1 },
    ],
  ],
  [{ multipleOf: 0.01 }, 19.99, 19.999],
  [{ type: ['integer', 'null'] }, 0, ''],
  [{ pattern: '^\\p{L}+$' }, '名前', 'a1'],
  [{ pattern: '^a\\-b$' }, 'a-b', 'a-b\n'],
  [{ pattern: '^(?=.*\\d)\\w+$' }, 'a1', 'ab'],
  [{ pattern: '\\Aa+\\Z' }, 'aa', 'AaZ'],
  [{ pattern: '\\A(?=a)a+\\z' }, 'aa', 'Aaz'],
  [{ pattern: '^[[:alpha:]_]+$' }, 'a_b', 'a]'],
  [{ pattern: '^(?P<c>\\w)(?P=c)$' }, 'aa', 'ab'],
  [{ pattern: '^\\p{Han}\\pL\\x{41}$' }, '名aA', 'aaA'],
  [{ pattern: '^a{,2}$' }, 'aa', 'a{,2}'],
  [{ pattern: '(?m)^a$' }, 'a\r\nb', 'ab'],
  [{ pattern: '^a{02}$' }, 'aa', 'a{02}'],
  [{ pattern: '^"a\\$"' }, '"a$"', 'a'],
  [{ pattern: '(?i)^abc$' }, 'ABC', 'abd'],
  [{ pattern: '^\\Qa.b\\E$' }, 'a.b', 'axb'],
  [{ pattern: '^[\\w-.]+\\_{x}]$' }, 'a-._{x}]', 'a/_{x}]'],
  [{ pattern: '^\\p{L}\\-.$' }, 'é-😀', 'p{L}-a'],
  [{ pattern: '^\\s.$' }, '\u00a0a', ' \r'],
  [{ format: 'uri' }, 'https://café.example/é', 'café.example'],
  [{ format: 'duration' }, '-P1DT1.5S', 'P1.5'],
  [{ format: 'time' }, '09:30', '25:30'],
  [{ format: 'date-time' }, '2030-01-31T09:30+01:00', '2030-01-31T09:30:00'],
  [{ nullable: true, allOf: [{ $ref: '#/$defs/a' }], $defs: { a: { type: 'object' } } }, null, 1],
  [{ nullable: true, const: 'a' }, null, 'b'],
  [
    {
      $id: 'https://example.com/root',
      $ref: 'inner/a',
      $defs: {
        n: { type: 'string' },
        a: { $id: 'inner/a', $ref: '../b#/$defs/n' },
        b: { $id: 'b', $defs: { n: { $ref: '#/$defs/m' }, m: { type: 'integer' } } },
      },
    },
    1,
    'a',
  ],
  [
    {
      $ref: 'base',
      $defs: {
        more: { $dynamicAnchor: 'more', properties: { b: true } },
        base: {
          $id: 'base',
          $dynamicRef: '#more',
          unevaluatedProperties: false,
          $defs: { none: { $dynamicAnchor: 'more' } },
        },
      },
    },
    { b: 1 },
    { c: 1 },
  ],
  [{ format: 'email' }, 'a@example.com', 'a@'],
  [{ format: 'byte' }, 'dGV4dA==', 'dGV4dA==\n!!!'],
  [
    {
      $schema: 'http://json-schema.org/draft-07/schema#',
      items: [{ type: 'string' }],
      additionalItems: false,
    },
    ['a'],
    ['a', 1],
  ],
  [{ prefixItems: [{ type: 'string' }], items: false }, ['a'], ['a', 1]],
  [{ allOf: [{ properties: { a: {} } }], unevaluatedProperties: false }, { a: 1 }, { b: 1 }],
  [{ propertyNames: { maxLength: 2 } }, { ab: 1 }, { abc: 1 }],
  [{ required: ['constructor'] }, { constructor: 1 }, {}],
  [{ $async: true, type: 'string' }, 'a', 1],
] as [unknown, Json, Json][])(
  'case %#: accepts a valid value and rejects a similar invalid one',
  (schema, good, bad) => {
    expect([isValid(schema, good), isValid(schema, bad)]).toEqual([true, false]);
  },
);

test('two versions with one $id do not share a validator', () => {
  const versions = ['string', 'integer'].map((type) => schemaOf({ $id: 'https://example.com/order', type }));
  expect(versions.map((schema) => issuesOf(schema, 'a').length)).toEqual([0, 1]);
});

test('a validator is freed with its schema', async () => {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  const used = (() => {
    const schema = schemaOf({ $id: 'https://example.com/gone', properties: { a: { type: 'string' } } });
    issuesOf(schema, { a: 1 });
    return new WeakRef(compileSchema(schema));
  })();
  await expect.poll(async () => (await setImmediate(), collect(), used.deref() === undefined)).toBe(true);
});

test('defaults apply at any depth, exactly, and each call gets its own copy', () => {
  const inputs = {
    properties: {
      id: { default: BIG },
      wrong: { type: 'integer', default: 'none' },
      options: { type: 'object', default: {}, properties: { tags: { default: [] } } },
      rows: { items: { anyOf: [{ $ref: '#/$defs/row' }, { type: 'null' }] } },
    },
    required: ['id'],
    $defs: { row: { type: 'object', properties: { unit: { default: 'kg' } } } },
  };
  expect(send(inputs, '{"rows": [{}, null]}').input).toEqual({
    id: BIG,
    options: { tags: [] },
    rows: [{ unit: 'kg' }, null],
  });
  const outputSchema = schemaOf(inputs);
  const [first, second]: any[] = [{}, {}];
  expect(validateOutput({ outputSchema }, first)).toEqual([]);
  first.options.tags.push('mine');
  validateOutput({ outputSchema }, second);
  expect(second).toEqual({ id: BIG, options: { tags: [] } });
});

test('__proto__ is an ordinary key', () => {
  const { input } = send(
    { properties: { n: { type: 'integer' }, d: { default: 1 } }, additionalProperties: true },
    `{'__proto__': {admin: true}, n: "1"}`,
  );
  expect(stringifyJson(input)).toBe('{"__proto__":{"admin":true},"n":1,"d":1}');
  expect([input.admin, ({} as any).admin]).toEqual([undefined, undefined]);
  expect(
    send(JSON.parse('{"properties": {"__proto__": {"type": "integer"}}}'), '{"__proto__": []}').error.issues,
  ).toHaveLength(1);
});

// Each of these would run for hours in a backtracking or quadratic check.
test.each([
  ['a pattern', { pattern: '^(a+)+$' }, `${'a'.repeat(100_000)}!`],
  ['a pattern with a lookahead', { pattern: '^(?=a)(a+)+$' }, `${'a'.repeat(100)}!`],
  ['a URL', { format: 'url' }, `http://${'a:'.repeat(200_000)} `],
  ['a URI', { format: 'uri' }, `a://${'a:'.repeat(200_000)} `],
  ['an email address', { format: 'email' }, `a@${'a-'.repeat(200_000)}`],
  ['unique items', { uniqueItems: true }, Array.from({ length: 50_001 }, (_, n) => ({ n: n % 50_000 }))],
  [
    'a recursive union',
    { anyOf: [1, 2].map((maxItems) => ({ type: 'array', items: { $ref: '#' }, maxItems })) },
    JSON.parse(`${'['.repeat(100)}1${']'.repeat(100)}`),
  ],
])('a hostile value for %s is rejected', (_name, schema, value) => {
  expect(isValid(schema, value)).toBe(false);
});

test('a very long list of errors is truncated without hiding other fields', () => {
  const schema = { properties: { rows: { items: { type: 'integer' } }, name: { type: 'integer' } } };
  const { error } = send(schema, stringifyJson({ rows: Array(2000).fill('x'), name: 'y'.repeat(10_000) }));
  expect(error.issues).toHaveLength(SCHEMA_LIMITS.issues);
  expect(error.message).toContain('name must be an integer');
  expect(stringifyJson(error).length).toBeLessThan(10_000);
});

test('a sample input is valid against its schema', () => {
  const properties = {
    id: { type: 'string', pattern: '^\\d+$' },
    day: { type: 'string', format: 'date' },
    share: { type: 'number', exclusiveMinimum: 0, exclusiveMaximum: 1 },
    rate: { type: 'number', multipleOf: 0.07 },
    rows: {
      type: 'array',
      minItems: 2,
      items: { properties: { kind: { enum: ['a'] } }, required: ['kind'] },
    },
  };
  const inputSchema = schemaOf({ type: 'object', properties, required: Object.keys(properties) });
  expect(
    issuesOf(inputSchema, sampleInput({ inputSchema, examples: ['text'], parameterExamples: { id: ['1'] } })),
  ).toEqual([]);
});

test('a long result is trimmed by structure, and a short one is not', () => {
  expect(trimResult({ rows: [1, 2] })).toBeUndefined();
  const rows = Array.from({ length: 5000 }, (_, id) => ({ id }));
  const trimmed: any = trimResult({ rows, total: BIG });
  expect(isTrimmed(trimmed)).toBe(true);
  expect(trimmed.result).toEqual({ rows: [...rows.slice(0, 100), '… 4900 more items'], total: BIG });
});

test('a trimmed result is within the limit and has no split characters', () => {
  const large = fc
    .tuple(fc.jsonValue({ maxDepth: 3 }), fc.integer({ min: 0, max: 3 }))
    .map(([value, kind]) => {
      const wide = Object.fromEntries(Array.from({ length: 40 }, (_, key) => [key, value]));
      const wider = Object.fromEntries(Array.from({ length: 60 }, (_, key) => [`k${key}`, wide]));
      return [
        Array(9000).fill(value),
        { wider, again: wider },
        ['a' + '😀'.repeat(9000), value],
        '\u0001'.repeat(5000),
      ][kind];
    });
  const check = (data: any) => {
    const text = stringifyJson(trimResult(data));
    expect(text.length).toBeLessThanOrEqual(TRIM_LIMITS.resultChars);
    expect(text).not.toMatch(/\\ud83d/);
  };
  fc.assert(fc.property(large, check), { seed: 4, numRuns: 30 });
});
