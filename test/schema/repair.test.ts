import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { REPAIRABLE, UNREPAIRABLE } from '../../bench/repair/damage.ts';
import { argumentsAt } from '../../src/core/arguments.ts';
import { parseDocument, parseJson, stringifyJson } from '../../src/core/json.ts';
import { prepareInput } from '../../src/schema/validate.ts';
import { schemaOf, send, sendOne } from './support.ts';

const [string, integer, number, boolean] = ['string', 'integer', 'number', 'boolean'].map((type) => ({
  type,
}));
const strings = { type: 'array', items: string };
const point = { type: 'object', properties: { n: integer, label: string } };

test.each([
  [integer, '"42"', 42],
  [integer, '"2026010100000000001"', 2026010100000000001n],
  [number, '" -1.5e3 "', -1500],
  [boolean, '"true"', true],
  [boolean, '"False"', false],
  [boolean, 'True', true],
  [{ type: ['string', null] }, 'None', null],
  [string, '1.10', '1.10'],
  [string, '2026010100000000001', '2026010100000000001'],
  [string, "'it's'", "it's"],
  [string, String.raw`'caf\xe9 "a" \'b\''`, `café "a" 'b'`],
  [string, 'New York', 'New York'],
  [string, 'https://example.com/a?b=1', 'https://example.com/a?b=1'],
  [string, '01234', '01234'],
  [string, 'Oslo"', 'Oslo'],
  [strings, '["a, "b"]', ['a', 'b']],
  [point, '{"label: "Oslo"}', { label: 'Oslo' }],
  [point, '{label": "Oslo"}', { label: 'Oslo' }],
  [point, '{"label": "Oslo, "n": 3}', { label: 'Oslo', n: 3 }],
  [point, '{"label": "Oslo", "n: 3}', { label: 'Oslo', n: 3 }],
  [point, '{"n": ""}', {}],
  [
    { properties: { a: { type: 'string', format: 'date' }, b: { enum: ['x'] }, c: string } },
    '{"a": "", "b": "", "c": ""}',
    { c: '' },
  ],
  [string, '"two\nlines"', 'two\nlines'],
  [strings, '"vip"', ['vip']],
  [strings, '[1.50, 2,]', ['1.50', '2']],
  [strings, `"['a', 1.0]"`, ['a', '1.0']],
  [{ type: 'array', items: point }, '{"n": "1"}', [{ n: 1 }]],
  [point, '"{\\"n\\": \\"1\\", \\"label\\": null}"', { n: 1 }],
  [{ enum: ['Celsius', 'Kelvin'] }, '"CELSIUS"', 'Celsius'],
  [{ enum: [1, 2] }, '"2"', 2],
  [{ anyOf: [integer, { type: null }] }, '"7"', 7],
  [{ prefix_items: [integer, string], type: 'array' }, '["1", 2.0]', [1, '2.0']],
])('for %j, %s is repaired', (schema, text, repaired) => {
  const { input, repairs } = sendOne(schema, text);
  expect(input).toEqual({ x: repaired });
  expect(repairs).not.toEqual([]);
});

test.each([
  [number, '"1,5"'],
  [number, '""'],
  [number, 'null'],
  [number, 'NaN'],
  [number, '"0x10"'],
  [number, '1,000'],
  [integer, '2.5'],
  [integer, '"2.5"'],
  [integer, '"9007199254740993.5"'],
  [integer, '"1e-400"'],
  [integer, '"90071992547409935e-1"'],
  [integer, '4503599627370497.5'],
  [integer, '1.00000000000000000001'],
  [{ type: 'array', items: { anyOf: [integer, { type: 'null' }] } }, '[1, 9007199254740993.5]'],
  [{ type: 'array', items: integer }, '"[4503599627370497.5]"'],
  [string, '"Oslo'],
  [strings, '[1, 2"]'],
  [{ properties: { a: { type: 'string', minLength: 1 } } }, '{"a": ""}'],
  [integer, 'true'],
  [boolean, '1'],
  [boolean, '"yes"'],
  [string, '{"a": 1}'],
  [string, '["a"]'],
  [string, 'undefined'],
  [string, 'Paris, France'],
  [string, 'a y: 1'],
  [string, String.raw`"C:\new\dir"`],
  [string, '"a", "x": "b"'],
  [strings, '7'],
  [strings, '"a, b"'],
  [strings, '""'],
  [strings, '"[\\"a\\", \\"b"'],
  [strings, '["a" "b"]'],
  [strings, '["a",, "b"]'],
  [strings, '["a", ...]'],
  [{ type: 'array', items: integer }, '[1,000]'],
  [point, '"{\\"n\\": 1, \\"n\\": 2}"'],
  [{ enum: ['mb', 'MB'] }, '"Mb"'],
  [{ anyOf: [string, { type: 'array', items: integer }] }, '7'],
])('for %j, %s is rejected', (schema, text) => {
  expect(sendOne(schema, text).error).toMatchObject({
    code: 'INVALID_PARAMS',
    issues: [expect.objectContaining({ expected: expect.any(String), received: expect.any(String) })],
  });
});

test('repair follows a pointer, an anchor and an $id', () => {
  const $defs = { a: integer, b: { $anchor: 'b', ...integer }, c: { $id: 'c.json', ...integer } };
  const properties = {
    a: { $ref: '#/$defs/a' },
    b: { $ref: '#b' },
    c: { $ref: 'c.json' },
    more: { $ref: '#' },
  };
  const schema = { $id: 'https://example.com/root.json', type: 'object', properties, $defs };
  expect(send(schema, '{"a": "1", "b": "2", "more": {"c": "3"}}').input).toEqual({
    a: 1,
    b: 2,
    more: { c: 3 },
  });
});

test('a number in a request body keeps its source text', () => {
  const received = argumentsAt(parseDocument('{"input": {"x": [1.10, 1e3]}}'), ['input']);
  expect(prepareInput({ inputSchema: { properties: { x: strings } } }, received).input).toEqual({
    x: ['1.10', '1e3'],
  });
});

test('null for an optional argument means absent, so its default applies', () => {
  const schema = { properties: { a: { ...integer, default: 3 }, b: { type: ['string', 'null'] } } };
  expect(send(schema, '{"a": null, "b": null}')).toMatchObject({
    input: { a: 3, b: null },
    repairs: [{ path: '/a' }],
  });
});

test('input from a program is neither repaired nor modified', () => {
  const inputSchema = schemaOf({ properties: { n: integer, unit: { default: 'kg' } } });
  expect(() => prepareInput({ inputSchema }, { source: 'program', value: { n: '1' } })).toThrow(
    'n must be an integer',
  );
  const value = Object.freeze({ n: 1 });
  expect(prepareInput({ inputSchema }, { source: 'program', value }).input).toEqual({ n: 1, unit: 'kg' });
});

test('an unknown argument is rejected unless the schema allows it', () => {
  expect(send({ properties: { user_id: string } }, '{"userId": "1"}').error.message).toContain(
    'did you mean user_id?',
  );
  for (const open of [
    {},
    { properties: {} },
    { properties: { a: string }, additionalProperties: true },
    { properties: { a: string }, patternProperties: { '^b': integer } },
    {
      properties: { a: string },
      allOf: [{ $ref: '#/$defs/b' }],
      $defs: { b: { properties: { b: integer } } },
    },
  ])
    expect(send(open, '{"b": 1}').input).toEqual({ b: 1 });
});

test('the text null means no arguments', () => {
  expect(send({ type: 'object' }, 'null')).toMatchObject({ input: {}, repairs: [{ path: '' }] });
  expect(send({ required: ['a'] }, 'null').error.message).toContain('a is missing');
});

test('empty text is valid only for a skill with no parameters', () => {
  expect(send({ type: 'object' }, '').input).toEqual({});
  expect(send({ properties: { a: string } }, '').error.message).toContain('cut off');
});

describe('for any schema and valid input', () => {
  const typed = (schema: object, values: fc.Arbitrary<unknown>) => values.map((value) => ({ schema, value }));
  const record = (members: Record<string, { schema: object; value: unknown }>) => {
    const pick = (part: 'schema' | 'value') =>
      Object.fromEntries(Object.entries(members).map(([key, member]) => [key, member[part]]));
    return {
      schema: { type: 'object', properties: pick('schema'), required: Object.keys(members) },
      value: pick('value'),
    };
  };
  const name = fc.constantFrom('a', 'b_c', '名', 'constructor', '__proto__', 'x/y', 'a b');
  const tricky = fc.constantFrom('42', 'true', 'None', '[1]', '{"a":1}', "it's", '```', ', ', '\\', '');
  const { object } = fc.letrec<{ any: any; object: any }>((tie) => ({
    any: fc.oneof(
      { maxDepth: 2 },
      typed(string!, fc.oneof(tricky, fc.string({ unit: 'binary', maxLength: 6 }))),
      typed(integer!, fc.oneof(fc.integer(), fc.bigInt({ min: 2n ** 53n, max: 10n ** 25n }))),
      typed(
        number!,
        fc.integer().map((n) => n / 8),
      ),
      typed(boolean!, fc.boolean()),
      typed({ type: 'string', enum: ['Red', 'green'] }, fc.constantFrom('Red', 'green')),
      typed(strings, fc.array(fc.constantFrom('x', 'y z'), { maxLength: 3 })),
      tie('object'),
    ),
    object: fc.dictionary(name, tie('any'), { minKeys: 1, maxKeys: 3 }).map(record),
  }));
  const calls = object.map(({ schema, value }: any) => ({
    input_schema: schemaOf(schema),
    input: parseJson(stringifyJson(value)),
  }));
  const run = (call: any, text: string) =>
    prepareInput({ inputSchema: call.input_schema }, { source: 'text', text });
  const forAll = (numRuns: number, check: (call: any) => void) =>
    fc.assert(fc.property(calls, check), { seed: 4, numRuns });

  test('the input is unchanged', () =>
    forAll(200, (call) => {
      const { input, repairs } = run(call, stringifyJson(call.input));
      expect([stringifyJson(input), repairs]).toEqual([stringifyJson(call.input), []]);
    }));

  test('each repairable mistake gives the original input', () =>
    forAll(60, (call) => {
      for (const text of Object.values(REPAIRABLE).flatMap((damage) => damage(call)))
        expect(stringifyJson(run(call, text).input), text).toBe(stringifyJson(call.input));
    }));

  test('truncated or ambiguous text is always rejected', () =>
    forAll(20, (call) => {
      const texts = Object.values(UNREPAIRABLE).flatMap((damage) => damage(call));
      const runs = (text: string) => {
        try {
          return run(call, text);
        } catch (error: any) {
          return error.code !== 'INVALID_PARAMS';
        }
      };
      expect(texts.filter(runs)).toEqual([]);
    }));
});
