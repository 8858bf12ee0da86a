import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { Client as ClientV1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport as HttpV1 } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { Ajv } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { builtFile } from '../../src/core/files.ts';
import { portableOutputSchema, portableSchema } from '../../src/llm/tool-schemas.ts';
import { issuesOf } from '../../src/schema/validate.ts';
import { attachmentOf } from '../../src/tools/attachments.ts';
import { schemaOf } from '../schema/support.ts';
import { cliEnv } from '../support/cli.ts';
import { codeSkill, tempFolder } from '../support/files.ts';
import { bearer, startService, type TestService } from '../support/service.ts';
import { PNG, SKILLS } from './skills.ts';

const letters = { type: 'string', pattern: '^[\\p{L} ]+$' };
const awkward = {
  type: 'object',
  properties: {
    name: { $ref: '#/$defs/letters' },
    tags: { type: 'array' },
    城市: { type: 'string' },
    region: { type: 'string', 'x-mcp-header': 'Region' },
  },
  anyOf: [{ required: ['name'] }, { required: ['tags'] }],
  $defs: { letters },
};

let s: TestService;
beforeAll(async () => {
  const chart = `import { mkdirSync, writeFileSync } from 'node:fs';
    export async function run(_input, ctx) {
      mkdirSync('inline');
      const png = Buffer.from('${PNG}', 'base64');
      const tall = Buffer.from(png); tall.writeUInt32BE(9000, 20);
      const files = { 'inline/chart.jpg': png, 'inline/tall.png': tall, 'inline/a.svg': '<svg/>', 'page.png': png };
      for (const [path, content] of Object.entries(files)) { writeFileSync(path, content); await ctx.keep(path); }
      return { drawn: true };
    }`;
  s = await startService({
    settings: { publicUrl: 'https://skills.example', allowedOrigins: ['https://app.example'] },
    skills: {
      ...SKILLS,
      ...codeSkill(
        'awkward',
        'export const run = () => ({ a: [{ $ref: "#/x" }] });',
        `input_schema: ${JSON.stringify(awkward)}`,
      ),
      ...codeSkill('chart', chart, 'output_schema: {type: object}'),
      'pages/SKILL.md': '---\nname: pages\ndescription: Renders zebra pages.\n---\n',
    },
  });
});
afterAll(() => s.close());

const admin = (path: string, body?: unknown, headers = {}) =>
  s.admin(body ? 'POST' : 'GET', path, body, headers);
const rpc = (method: string, params = {}, query = '', headers = {}) =>
  admin(
    `/mcp${query}`,
    { jsonrpc: '2.0', id: 1, method, params },
    { accept: 'application/json, text/event-stream', ...headers },
  );
const toolCall = async (format: string, call: object) =>
  (await admin('/v1/tool-calls', { format, calls: [call] })).body.messages[0];
const anthropicCall = async (name: string, input = {}) =>
  (await toolCall('anthropic', { type: 'tool_use', id: 'a', name, input })).content[0].content;

test('MCP lists the schema that providers get, and calls are validated against the original', async () => {
  const find = (tools: any[]) => tools.find(({ name }) => name === 'awkward');
  const listed = find((await rpc('tools/list')).body.result.tools).inputSchema;
  const expected = find((await admin('/v1/tools?format=anthropic')).body.tools).input_schema;
  expected.properties.region['x-mcp-header'] = 'Region';
  expect(listed).toEqual(expected);
  expect(listed).not.toHaveProperty('anyOf');
  expect(listed.properties).toEqual({
    name: { type: 'string', description: expect.stringContaining('p{L}') },
    tags: { type: 'array', items: {} },
    region: awkward.properties.region,
  });
  expect((await rpc('tools/call', { name: 'awkward', arguments: { name: '1' } })).body.result.isError).toBe(
    true,
  );
  expect(find((await rpc('tools/list', {}, '?portable=false')).body.result.tools).inputSchema).toEqual(
    awkward,
  );
});

test.each([
  [{ not: letters }, '1'],
  [{ oneOf: [letters, { type: 'string', pattern: '^\\d+$' }] }, '1'],
  [{ if: letters, then: { maxLength: 1 } }, '12'],
  [{ type: 'object', patternProperties: { '^\\p{L}$': {} }, additionalProperties: false }, { é: 1 }],
  [{ type: 'array', prefixItems: [{ type: 'string', pattern: '^(?!x)' }], items: false }, ['a']],
  [{ type: 'array', contains: letters, maxContains: 1 }, ['a', '1']],
])('%j still accepts %j without its patterns', (a, value) => {
  const original = schemaOf({ properties: { a } });
  for (const schema of [portableSchema(original), portableOutputSchema(original)]) {
    expect(JSON.stringify(schema, (key, item) => (key === 'description' ? undefined : item))).not.toMatch(
      /p\{L|\(\?/,
    );
    expect(issuesOf(schema, { a: value })).toEqual([]);
  }
});

test.each<object>([
  { description: 404, title: 2026, contentEncoding: 64 },
  { deprecated: 'yes', readOnly: 1, examples: 'a' },
  { enum: ['a', 'b', 'a'] },
  { type: [] },
  { dependentRequired: { a: ['b', 'b'] }, dependencies: { a: ['b', 'b'] } },
])('%j loads, and is listed in a form that both meta-schemas accept', (a) => {
  const original = schemaOf({ properties: { a } });
  for (const ajv of [new Ajv(), new Ajv2020()])
    for (const schema of [portableSchema(original), portableOutputSchema(original)])
      expect([ajv.validateSchema(schema), ajv.errors]).toEqual([true, null]);
});

test('a client accepts a result whose members are declared under a condition that it is not sent', () => {
  const conditional = { if: { properties: { a: letters } }, then: { properties: { b: {} } } };
  const schema = portableOutputSchema(schemaOf({ ...conditional, unevaluatedProperties: false }));
  expect(issuesOf(schema, { a: 'é', b: 1 })).toEqual([]);
});

const webp = (chunk: string) => Buffer.from(`RIFF____WEBP${chunk}____`).toString('hex');
test.each([
  ['image/jpeg', 'ffd8ffe000040000ffffc2001108', '1f400001', '1f410001'],
  ['image/gif', '474946383961', '0100401f', '0100411f'],
  ['image/webp', `${webp('VP8 ')}0000009d012a`, '0100401f', '0100411f'],
  ['image/webp', `${webp('VP8L')}2f`, '00c0cf07', '0000d007'],
  ['image/webp', `${webp('VP8X')}00000000`, '0000003f1f00', '000000401f00'],
])('%s is shown to a model only up to 8,000 pixels (%#)', (type, header, fits, tooTall) => {
  const typeOf = (size: string) => attachmentOf('a', Buffer.from(header + size, 'hex')).imageType;
  expect([fits, tooTall, ''].map(typeOf)).toEqual([type, undefined, undefined]);
});

test('a schema that grows when its references are expanded is cut to size', () => {
  const properties = Object.fromEntries(
    Array.from({ length: 100 }, (_, n) => [`p${n}`, { $ref: '#/$defs/big' }]),
  );
  const big = { type: 'object', properties: { a: { type: 'string', description: 'x'.repeat(10_000) } } };
  const schema: any = portableSchema(schemaOf({ properties, $defs: { big } }));
  expect(schema.properties.p99).toEqual({ type: 'object', properties: { a: { type: 'string' } } });
});

test('Gemini gets a result with a $ref key as text', async () => {
  const { parts } = await toolCall('gemini', { name: 'awkward', args: { name: 'é' } });
  expect(parts[0].functionResponse.response).toEqual({ output: '{"a":[{"$ref":"#/x"}]}' });
});

test('an inline image is an image in each format that has one, and nothing else is', async () => {
  const text = expect.stringContaining('inline/chart.jpg');
  const image = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: PNG } };
  const blocks = await anthropicCall('chart');
  expect(blocks).toEqual([{ type: 'text', text }, image]);
  const { call_id: id } = JSON.parse(blocks[0].text);
  expect((await anthropicCall('get_result', { id, file: 'page.png' }))[1]).toEqual(image);
  expect(
    (await toolCall('openai-responses', { type: 'function_call', call_id: 'a', name: 'chart' })).output,
  ).toEqual([
    { type: 'input_text', text },
    { type: 'input_image', image_url: `data:image/png;base64,${PNG}` },
  ]);
  expect((await toolCall('gemini', { name: 'chart' })).parts[0].functionResponse.parts).toEqual([
    { inlineData: { mimeType: 'image/png', data: PNG } },
  ]);
  expect((await toolCall('openai', { id: 'a', function: { name: 'chart' } })).content).toEqual(text);
  for (const params of [{ name: 'chart' }, { name: 'get_result', arguments: { id, file: 'page.png' } }])
    expect(
      (await rpc('tools/call', params)).body.result.content.filter(({ type }: any) => type === 'image'),
    ).toEqual([{ type: 'image', mimeType: 'image/png', data: PNG }]);
});

test("a list with a SKILL.md skill has a tool that reads its scripts' files", async () => {
  const { tools } = (await admin('/v1/tools?format=anthropic&query=zebra&limit=1')).body;
  expect(tools.map(({ name }: any) => name)).toEqual(['pages', 'get_result']);
});

const info = { name: 'claude-code', version: '2' };
const httpOptions = { requestInit: { headers: bearer('test-admin-key') } };
const url = (query = '') => new URL(`${s.url}/mcp${query}`);

test.each<[string, () => [any, unknown]]>([
  ['a 2025 client', () => [new ClientV1(info), new HttpV1(url(), httpOptions)]],
  [
    'a 2026 client',
    () => [
      new Client(info, { versionNegotiation: { mode: { pin: '2026-07-28' } } }),
      new StreamableHTTPClientTransport(url(), httpOptions),
    ],
  ],
  [
    'a client that asks',
    () => [new ClientV1({ ...info, name: 'other' }), new HttpV1(url('?structured=false'), httpOptions)],
  ],
  [
    'a stdio client',
    () => [
      new ClientV1(info),
      new StdioClientTransport({
        command: process.execPath,
        args: [builtFile('cli.js'), 'mcp', '--skills', s.skillsDir],
        cwd: tempFolder(),
        env: cliEnv() as Record<string, string>,
      }),
    ],
  ],
])('%s that would show its model the structured content gets only the short form', async (_name, create) => {
  const [client, transport] = create();
  await client.connect(transport);
  expect((await client.listTools()).tools.filter((tool: any) => tool.outputSchema)).toEqual([]);
  const { content, structuredContent } = await client.callTool({ name: 'summed' });
  expect([content, structuredContent]).toEqual([[{ type: 'text', text: 'short' }], undefined]);
  await client.close();
});

test('/mcp rejects a foreign Origin, even with a key', async () => {
  const statusFor = async (origin: string) => (await rpc('ping', {}, '', { origin })).status;
  const origins = ['https://other.example', 'null', 'https://skills.example', 'https://app.example', s.url];
  expect(await Promise.all(origins.map(statusFor))).toEqual([403, 403, 200, 200, 200]);
});
