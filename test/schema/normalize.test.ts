import { expect, test } from 'vitest';
import { z } from 'zod';
import { normalizeSchema } from '../../src/schema/normalize.ts';

test.each([
  [{ type: ['string', null] }, { type: ['string', 'null'] }],
  [
    { type: 'str', max_length: 3 },
    { type: 'string', maxLength: 3 },
  ],
  [{ type: 'integer', nullable: true }, { type: ['integer', 'null'] }],
  [{ minimum: 0, exclusiveMinimum: true }, { exclusiveMinimum: 0 }],
  [{ items: [{ type: 'int' }] }, { prefixItems: [{ type: 'integer' }] }],
  [{ prefixItems: [], items: false }, { items: false }],
  [
    { $schema: 'http://json-schema.org/draft-07/schema#', items: [], additionalItems: false },
    { $schema: 'http://json-schema.org/draft-07/schema#', items: false },
  ],
  [{ any_of: [{ min_items: 1 }] }, { anyOf: [{ minItems: 1 }] }],
  [
    { properties: { a: { required: true }, b: 'string', c: null } },
    { properties: { a: {}, b: { type: 'string' }, c: {} }, required: ['a'] },
  ],
  [{ properties: { max_length: { default: { min_items: 1 } } }, 'x-extract': 'hint' }, undefined],
])('%j is normalized', (raw, standard) => {
  expect(normalizeSchema(raw)).toEqual({ schema: standard ?? raw, findings: [] });
});

test.each([
  [{ requried: ['a'] }, ['requried'], 'error', 'did you mean "required"'],
  [{ any_of: [{ tpye: 'string' }] }, ['any_of', 0, 'tpye'], 'error', 'did you mean "type"'],
  [{ properties: { a: { type: 'strnig' } } }, ['properties', 'a', 'type'], 'error', 'did you mean "string"'],
  [{ max_length: 'ten' }, ['max_length'], 'error', 'whole number'],
  [
    { properties: { a: { type: 'string', 'x-mcp-header': 'My Region' } } },
    ['properties', 'a', 'x-mcp-header'],
    'error',
    'header name',
  ],
  [
    { properties: { a: { type: 'number', 'x-mcp-header': 'A' } } },
    ['properties', 'a', 'x-mcp-header'],
    'error',
    'needs the type',
  ],
  [
    { items: { type: 'string', 'x-mcp-header': 'A' } },
    ['items', 'x-mcp-header'],
    'error',
    'under "properties" only',
  ],
  [
    {
      properties: { a: { type: 'string', 'x-mcp-header': 'A' }, b: { type: 'string', 'x-mcp-header': 'a' } },
    },
    ['properties', 'b', 'x-mcp-header'],
    'error',
    'twice',
  ],
  ...[
    '\\h+',
    'a++',
    '(?>a)',
    '[a-z&&[^b]]',
    '[]a]',
    '[[:^alpha:]]',
    '\\Gx',
    '/^a$/i',
    '/a$/',
    'r"^a"',
    '(?x) a',
  ].map((pattern) => [{ pattern }, ['pattern'], 'error', "JavaScript's syntax"]),
  [{ city: 'The name of a city', days: 'How many days' }, ['city'], 'error', 'checks nothing'],
  [{ type: 'object', city: { description: 'A city' } }, ['city'], 'error', 'checks nothing'],
  [
    { properties: { to: { street: 'The street' } } },
    ['properties', 'to', 'street'],
    'error',
    'checks nothing',
  ],
  [{ type: 'string', unit: 'kg' }, ['unit'], 'warning', 'is ignored'],
  [{ dependentSchemas: { a: { $ref: '#' } } }, ['dependentSchemas', 'a', '$ref'], 'error', 'is circular'],
  [
    {
      $defs: {
        a: { $id: 'a', $dynamicAnchor: 'n', items: { $dynamicRef: '#n' } },
        b: { $id: 'b', $dynamicAnchor: 'n' },
      },
    },
    ['$defs', 'a', 'items', '$dynamicRef'],
    'error',
    'several possible targets',
  ],
  [{ enum: [] }, ['enum'], 'error', 'not empty'],
  [{ pattern: '(' }, ['pattern'], 'error', 'not a regular expression'],
  [{ properties: ['a'] }, ['properties'], 'error', 'mapping'],
  [{ items: { $ref: '#/$defs/gone' } }, ['items', '$ref'], 'error', 'cannot be resolved'],
  [{ $ref: 'https://example.com/other.json' }, ['$ref'], 'error', 'not read'],
  [{ allOf: [{ $ref: '#' }] }, ['allOf', 0, '$ref'], 'error', 'is circular'],
  [{ descripton: 'a' }, ['descripton'], 'warning', 'did you mean "description"'],
  [{ format: 'datetime' }, ['format'], 'warning', 'did you mean "date-time"'],
  [{ type: 'boolean', default: 'no' }, ['default'], 'warning', 'not used'],
  [{ properties: { name: {} }, required: ['nmae'] }, ['required'], 'warning', 'did you mean "name"'],
])('%j is reported', (raw, path, severity, text) => {
  expect(normalizeSchema(raw).findings).toEqual([{ path, severity, message: expect.stringContaining(text) }]);
});

test('a mapping of names without `properties` is treated as the properties', () => {
  const { schema, findings } = normalizeSchema({
    city: { type: 'string', required: true },
    title: { type: 'string', maxLenght: 3 },
  });
  expect(schema).toMatchObject({
    type: 'object',
    required: ['city'],
    properties: { city: { type: 'string' } },
  });
  expect(findings.map(({ path }) => path)).toEqual([['title', 'maxLenght']]);
  expect(normalizeSchema({ additional_properties: { type: 'string' } }).schema).toEqual({
    additionalProperties: { type: 'string' },
  });
});

test("zod's own formats load without a warning, since their patterns check them", () => {
  const strings = z.object({ a: z.base64(), b: z.e164(), c: z.string().startsWith('a').endsWith('z') });
  expect(normalizeSchema(z.toJSONSchema(strings)).findings).toEqual([]);
});
