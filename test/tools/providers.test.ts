import { toStrictJsonSchema } from 'openai/lib/transform';
import { expect, test } from 'vitest';
import { providerRejections } from '../../src/llm/tool-schemas.ts';
import { issuesOf } from '../../src/schema/validate.ts';
import { FORMATS, toolsFor } from '../../src/tools/providers.ts';
import { schemaOf, send } from '../schema/support.ts';

const toolWith = (schema: unknown, name = 'tool') => ({
  name,
  description: 'A tool.',
  inputSchema: schemaOf(schema),
});
const strictOpenAi = (schema: unknown): any =>
  toolsFor('openai', [toolWith(schema)], { strict: true })[0]!.function;

const rich = {
  $schema: 'https://json-schema.org/draft/2020-12/schema',
  type: 'object',
  properties: {
    to: { $ref: '#/$defs/place', description: 'Where to.' },
    unit: { enum: ['kg', 'lb'], default: 'kg' },
    tags: { type: 'array', items: { type: 'string', maxLength: 9 }, uniqueItems: true },
    count: { allOf: [{ type: 'integer' }, { minimum: 1 }], 'x-extract': 'hint' },
  },
  required: ['to'],
  $defs: {
    place: {
      type: 'object',
      properties: { city: { type: 'string' }, zip: { type: 'string' } },
      required: ['city'],
    },
  },
};
const byId = { properties: { id: { type: 'integer' } }, required: ['id'], additionalProperties: false };
const byName = { properties: { name: { type: 'string' } }, required: ['name'], additionalProperties: false };
const choice = { oneOf: [byId, byName] };
const tree = { type: 'object', properties: { children: { type: 'array', items: { $ref: '#' } } } };

test.each(FORMATS)('%s schemas have no $ref, no $schema and no oneOf at the root', (format) => {
  for (const strict of [false, true]) {
    const tools = toolsFor(
      format,
      [rich, choice, tree].map((schema) => toolWith(schema)),
      { strict },
    );
    expect(JSON.stringify(tools)).not.toMatch(/"(?:\$ref|\$defs|\$schema|x-extract|oneOf)":/);
  }
});

test("a strict schema is one that OpenAI's SDK leaves unchanged", () => {
  for (const schema of [rich, choice]) {
    const { strict, parameters } = strictOpenAi(schema);
    expect(strict).toBe(true);
    expect(toStrictJsonSchema(structuredClone(parameters))).toEqual(parameters);
  }
  expect(JSON.stringify(strictOpenAi(rich).parameters.properties.tags)).toMatch(
    /"description":"[^}]*uniqueItems/,
  );
});

test.each([
  [
    rich,
    { to: { city: 'Oslo', zip: null }, unit: null, tags: null, count: null },
    { to: { city: 'Oslo' }, unit: 'kg' },
  ],
  [choice, { id: null, name: 'a' }, { name: 'a' }],
])('nulls that a model sends in strict mode are removed before the skill runs', (schema, sent, expected) => {
  expect(issuesOf(strictOpenAi(schema).parameters, sent)).toEqual([]);
  expect(send(schema, JSON.stringify(sent)).input).toEqual(expected);
});

test.each([tree, { properties: { any: {} } }, { properties: { map: { type: 'object' } } }])(
  'a schema that strict mode would narrow is listed as non-strict',
  (schema) => {
    expect(strictOpenAi(schema).strict).toBe(false);
    expect(providerRejections(schemaOf(schema), { strict: true }).at(-1)?.reason).toContain(
      'cannot be strict',
    );
  },
);

test('for Anthropic, bounds move to descriptions and strict tools stay within its limits', () => {
  const tools: any[] = toolsFor('anthropic', Array(9).fill(toolWith(rich)), { strict: true });
  expect(tools[0].input_schema.properties.count).toEqual({
    type: 'integer',
    description: expect.stringContaining('"minimum":1'),
  });
  expect(tools.filter(({ strict }) => strict)).toHaveLength(24 / 4);
  expect(
    toolsFor('anthropic', Array(30).fill(toolWith(byId)), { strict: true }).filter(({ strict }) => strict),
  ).toHaveLength(20);
});

test('names that a provider rejects are not sent to it', () => {
  const schema = { properties: { 城市: { type: 'string' } }, required: ['城市'] };
  expect(toolsFor('anthropic', [toolWith(schema)], { strict: true })[0]!.input_schema).toMatchObject({
    required: [],
    description: expect.stringContaining('城市'),
  });
  expect(toolsFor('gemini', [toolWith({}, '3d')], { strict: false })[0]!.functionDeclarations[0]!.name).toBe(
    '_3d',
  );
  expect(
    [schema, choice, rich].map((raw) => providerRejections(schemaOf(raw)).map(({ path }) => path)),
  ).toEqual([[['properties', '城市']], [['oneOf']], []]);
});

test.each([
  [249, 100, true],
  [300, 50, true],
  [300, 51, false],
  [100, 1199, true],
  [100, 1200, false],
  [999, 4, true],
  // The null of an optional parameter is one more value.
  [1000, 4, false],
])("an enum of %i values of %i characters is within OpenAI's strict limits: %s", (count, length, strict) => {
  const values = Array.from({ length: count }, (_, index) => String(index).padEnd(length, 'x'));
  expect(strictOpenAi({ properties: { a: { type: 'string', enum: values } } }).strict).toBe(strict);
});
