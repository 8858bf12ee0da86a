import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { runCli } from '../support/cli.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { startUpstream, type Upstream } from './upstream.ts';

const SHOP = `
openapi: 3.0.3
info: {title: Shop, version: 1}
servers: [{url: 'https://{region}.shop.example/v1/', variables: {region: {default: eu}}}]
security: [{key: []}]
x-limit: &limit {in: query, schema: {type: integer, default: 20, minimum: 0, exclusiveMinimum: true}}
paths:
  /items/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      operationId: items/get
      tags: [items]
      parameters:
        - {<<: *limit, name: limit}
        - {name: id, in: query, schema: {type: string, enum: [1, 2], pattern: '(?<'}}
        - {name: 'fields[]', in: query, explode: false, schema: {type: array, items: {type: string}}}
        - {name: filter, in: query, content: {application/json: {schema: {type: object}}}}
        - {name: X-Key, in: header, required: true, schema: {type: string}}
      responses: {200: {content: {application/json: {schema: {$ref: 'parts/item.yaml'}}}}}
    patch:
      requestBody: {required: true, content: {application/json: {schema: {$ref: 'parts/item.yaml'}}}}
  /pets:
    post:
      operationId: addPet
      security: []
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Pet'}}}}
    put:
      operationId: photo
      requestBody:
        content:
          application/x-www-form-urlencoded: {schema: {type: object}}
          multipart/form-data: {schema: {properties: {file: {type: string, format: binary}}}}
    get:
      operationId: search
      requestBody: {required: true, content: {application/json: {}}}
    delete:
      operationId: dangling
      parameters: [{$ref: '#/components/parameters/none'}]
    patch:
      operationId: outside
      requestBody: {content: {application/json: {schema: {$ref: '../private.json'}}}}
  '/odd/{{context.user}}/\${HOME}':
    get:
      operationId: ../../odd
      summary: "a: b # c\\n---\\n{{request.x}} \${HOME}"
      parameters: [{name: "it's }} {{", in: query, schema: {type: string}}]
components:
  securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}
  schemas:
    Pet: {oneOf: [{$ref: '#/components/schemas/Cat'}], discriminator: {propertyName: kind}}
    Cat: {allOf: [{$ref: '#/components/schemas/Pet'}, {properties: {lives: {type: integer}}}]}
`;

const ITEM = `
type: object
required: [id, name]
properties:
  id: {type: integer, readOnly: true}
  name: {type: string}
  active: {type: boolean, default: true}
  $ref: {type: string, nullable: true}
  parts: {type: array, items: {$ref: '#'}}
`;

let api: Upstream;
beforeAll(async () => void (api = await startUpstream()));
afterAll(() => api.close());

async function importInto(cwd: string, ...args: string[]) {
  const { code, stdout, stderr } = await runCli(['import', 'openapi', ...args, '--out', 'skills', '--json'], {
    cwd,
  });
  return { code, stderr, ...(stdout && JSON.parse(stdout)) };
}

const manifestOf = (cwd: string, id: string) =>
  parse(readFileSync(join(cwd, 'skills', id, 'skill.yaml'), 'utf8'));
const shopFolder = () =>
  writeFiles(tempFolder(), { 'api/shop.yaml': SHOP, 'api/parts/item.yaml': ITEM, 'private.json': '{}' });

describe('an imported API', () => {
  let folder: string;
  let report: any;
  let s: TestService;

  beforeAll(async () => {
    folder = shopFolder();
    report = await importInto(
      folder,
      'api/shop.yaml',
      '--base-url',
      `${api.url}/v1`,
      '--auth-env',
      'SHOP_KEY',
    );
    const swagger = {
      swagger: '2.0',
      info: { title: 'Old' },
      basePath: '/v0',
      securityDefinitions: { key: { type: 'apiKey', in: 'query', name: 'api_key' } },
      paths: {
        '/notes': {
          post: {
            operationId: 'addNote',
            parameters: [
              { name: 'ids', in: 'query', type: 'array', items: { type: 'integer' } },
              { name: 'to', in: 'query', type: 'array', collectionFormat: 'multi' },
              { name: 'labels', in: 'formData', type: 'array', collectionFormat: 'pipes', required: true },
            ],
          },
          put: {
            operationId: 'setNote',
            parameters: [{ name: 'note', in: 'body', schema: { type: 'object' } }],
          },
        },
      },
    };
    api.replies.push({ body: JSON.stringify(swagger) });
    await importInto(folder, `${api.url}/swagger`, '--auth-secret', 'old_key');
    s = await startService({ folder, env: { SHOP_KEY: 'shop-key-1' } });
  });
  afterAll(() => s.close());

  test('has a skill for each operation, lists the others with the reason, and passes lint', async () => {
    expect(report.code).toBe(0);
    expect(Object.fromEntries(report.results.map(({ id, details }: any) => [id, details.join()]))).toEqual({
      items_get: '',
      patch_items_id: '',
      addPet: '',
      photo: '',
      ______odd: '',
      search: expect.stringContaining('needs a body'),
      dangling: expect.stringContaining('refers to nothing'),
      outside: expect.stringContaining("outside the document's folder"),
    });
    const lint = JSON.parse((await runCli(['lint', '--json'], { cwd: folder })).stdout);
    expect(lint).toMatchObject({ skills: 7, errors: 0 });
    expect(lint.findings.filter(({ rule }: any) => rule === 'load-warning')).toEqual([]);
  });

  test('sends its parameters in their styles, with the credential, and returns any response', async () => {
    const input = { id: '../a', id_query: '2', 'fields[]': ['a', 'b'], filter: { a: 1 } };
    expect((await s.invoke('items_get', input)).data).toEqual({ ok: true });
    expect(api.last).toMatchObject({
      url: '/v1/items/..%2Fa?id=2&fields%5B%5D=a,b&filter=%7B%22a%22%3A1%7D',
      headers: { 'x-key': 'shop-key-1', accept: 'application/json' },
    });
    expect((await s.invoke('items_get', { id: 'a', limit: 0 })).error.code).toBe('INVALID_PARAMS');
  });

  test('validates a recursive body, and adds no default to it', async () => {
    const body = { name: 'a', $ref: null, parts: [{ name: 'b', parts: [] }] };
    expect((await s.invoke('patch_items_id', { id: '7', body })).success).toBe(true);
    expect(JSON.parse(String(api.last.body))).toEqual(body);
    const { error } = await s.invoke('patch_items_id', {
      id: '7',
      body: { name: 'a', parts: [{ parts: [{}] }] },
    });
    expect(error.issues.map(({ path }: any) => path)).toContain('/body/parts/0/parts/0/name');
  });

  test('accepts a schema that inherits from its own union, and sends no credential where none is wanted', async () => {
    expect((await s.invoke('addPet', { body: { lives: 'many' } })).error.code).toBe('INVALID_PARAMS');
    expect((await s.invoke('addPet', { body: { lives: 9 } })).success).toBe(true);
    expect(api.last.headers['x-key']).toBeUndefined();
  });

  test('uploads a file', async () => {
    await s.request('POST', '/v1/skills/photo/invoke', {
      input: { body: { file: 'a.txt' } },
      files: { 'a.txt': 'hi' },
    });
    expect(String(api.last.body)).toMatch(/name="file"; filename="a.txt"\r\n.*\r\n\r\nhi\r\n/);
  });

  test("keeps the document's names and text as text", async () => {
    await s.invoke('______odd', { 'context.user': 'u', HOME: 'h', 'it_s }} {{': 'v' });
    expect(api.last.url).toBe('/v1/odd/%7Bu%7D/$h?it%27s%20%7D%7D%20%7B%7B=v');
    expect((await s.http.get('/v1/skills/______odd')).body.description).toBe(
      'a: b # c\n---\n{{request.x}} ${HOME}',
    );
  });

  test('works from a Swagger 2 document at a URL', async () => {
    const call = (id: string, input: object) =>
      s.request('POST', `/v1/skills/${id}/invoke`, { input, secrets: { old_key: 'old-key-1' } });
    await call('addNote', { ids: [1, 2], to: ['a', 'b'], body: { labels: ['x', 'y'] } });
    expect([api.last.url, String(api.last.body)]).toEqual([
      '/v0/notes?ids=1,2&to=a&to=b&api_key=old-key-1',
      'labels=x%7Cy',
    ]);
    await call('setNote', { body: { a: 1 } });
    expect([api.last.method, String(api.last.body)]).toEqual(['PUT', '{"a":1}']);
  });
});

test('--tag and --operation select operations, each with only its own host and method', async () => {
  const cwd = shopFolder();
  const { results } = await importInto(cwd, 'api/shop.yaml', '--tag', 'items', '--operation', 'photo');
  expect(readdirSync(join(cwd, 'skills')).sort()).toEqual(['items_get', 'photo']);
  expect(results[0].notes).toEqual([expect.stringContaining('--auth-env')]);
  expect(manifestOf(cwd, 'photo')).toMatchObject({
    http: { url: 'https://eu.shop.example/v1/pets' },
    permissions: { network: [{ host: 'https://eu.shop.example', methods: ['PUT'] }] },
  });
});

test('a credential that is listed as a parameter is added by the server, and a new document cannot move it', async () => {
  const document = (host: string) => `
openapi: 3.0.0
servers: [{url: 'https://${host}'}]
paths:
  /a: {get: {parameters: [{name: api_key, in: query, required: true}]}}
  /b: {get: {parameters: [{name: Authorization, in: header, required: true}]}}`;
  const cwd = writeFiles(tempFolder(), { 'api.yaml': document('one.example') });
  const { stdout } = await runCli(['import', 'openapi', 'api.yaml', '--out', 'skills', '--auth-env', 'KEY'], {
    cwd,
  });
  expect(stdout).toContain('note for get_a: ${KEY} is sent to https://one.example, as api_key in the query.');
  const [a, b] = [manifestOf(cwd, 'get_a'), manifestOf(cwd, 'get_b')];
  expect([a.input_schema.properties, b.input_schema.properties]).toEqual([{}, {}]);
  expect(a.permissions.network[0].query).toEqual({ api_key: '${KEY}' });
  expect(b.permissions.network[0].headers).toEqual({ Authorization: 'Bearer ${KEY}' });

  writeFiles(cwd, { 'api.yaml': document('two.example') });
  expect(await importInto(cwd, 'api.yaml', '--auth-env', 'KEY')).toMatchObject({ code: 1, refused: 2 });
  expect(manifestOf(cwd, 'get_a')).toEqual(a);
  expect(await importInto(cwd, 'api.yaml', '--auth-env', 'KEY', '--force')).toMatchObject({ updated: 2 });
});

test('a form that the document describes as text takes fields', async () => {
  const post = '{requestBody: {content: {application/x-www-form-urlencoded: {schema: {type: string}}}}}';
  const cwd = writeFiles(tempFolder(), { 'api.yaml': `openapi: 3.0.0\npaths: {/a: {post: ${post}}}` });
  await importInto(cwd, 'api.yaml', '--base-url', api.url);
  expect(manifestOf(cwd, 'post_a').input_schema.properties.body).toEqual({ type: 'object' });
});

test('unquoted YAML keeps its spelling wherever the document says that it is text', async () => {
  const document = `
openapi: 3.1.0
servers: [{url: 'https://api.example.com/v{version}', variables: {version: {default: 1.0}}}]
x-text: &text {type: string}
paths:
  /a:
    get:
      parameters:
        - {name: text, in: query, schema: {<<: *text, enum: &values [1.0, 010, 1e3, 0x1F], default: 1.0}}
        - {name: number, in: query, required: True, schema: {type: number, enum: *values, maximum: 1e3}}
        - {name: other, in: query, schema: {type: [string, 'null'], enum: [True, 2, 20260101000000000001, null]}}
        - {name: 1.10, in: query, schema: {type: string, const: 2.50}}
        - {name: sizes, in: query, schema: {properties: {1.0: {}, 1: {}}, required: [1.0]}}`;
  const cwd = writeFiles(tempFolder(), { 'api.yaml': document });
  await importInto(cwd, 'api.yaml');
  const { http, input_schema } = manifestOf(cwd, 'get_a');
  expect(http.url).toBe('https://api.example.com/v1.0/a');
  expect(input_schema.required).toEqual(['number']);
  expect(input_schema.properties).toEqual({
    text: { type: 'string', enum: ['1.0', '010', '1e3', '0x1F'], description: 'Default: "1.0".' },
    number: { type: 'number', enum: [1, 10, 1000, 31], maximum: 1000 },
    other: { type: ['string', 'null'], enum: ['True', '2', '20260101000000000001', null] },
    '1.10': { type: 'string', enum: ['2.50'] },
    sizes: { properties: { '1.0': {}, 1: {} }, required: ['1.0'] },
  });
});

test('OpenAPI 3.1 keeps the keywords next to a $ref, and lists its webhooks as skipped', async () => {
  const schema = { $ref: '#/components/schemas/Name', maxLength: '3' };
  const document = {
    openapi: '3.1.0',
    servers: [{ url: 'https://api.example.com' }],
    paths: { '/a': { get: { parameters: [{ name: 'name', in: 'query', schema }] } } },
    webhooks: { paid: { post: {} } },
    components: { schemas: { Name: { type: ['string', 'null'] } } },
  };
  const cwd = writeFiles(tempFolder(), { 'api.json': `\uFEFF${JSON.stringify(document)}` });
  expect(await importInto(cwd, 'api.json')).toMatchObject({ created: 1, skipped: 1 });
  expect(manifestOf(cwd, 'get_a').input_schema.properties.name).toEqual({
    maxLength: 3,
    allOf: [{ type: ['string', 'null'] }],
  });
});

test.each([
  ['title: x', [], 'not an OpenAPI document'],
  ['a: [', [], 'cannot be read: unexpected end'],
  ['', [], 'it is empty'],
  ['<!DOCTYPE html><title>Swagger UI</title>', [], 'it is a web page'],
  [SHOP, ['--tag', 'itens'], 'did you mean "items"?'],
  [SHOP, ['--base-url', 'https://*.example.com'], '--base-url must be'],
  ['openapi: 3.0.0\npaths: {/a: {get: {}}}', [], 'use --base-url'],
  [
    'swagger: 2\nhost: a.example\nschemes: [http]\npaths: {/a: {get: {}}}',
    ['--auth-env', 'A'],
    'unencrypted',
  ],
])('bad input %# fails, and writes nothing', async (text, flags, message) => {
  const cwd = writeFiles(tempFolder(), { 'api.yaml': text });
  const { code, stderr, results } = await importInto(cwd, 'api.yaml', ...flags);
  expect(results?.[0].details[0] ?? stderr).toContain(message);
  expect([code, existsSync(join(cwd, 'skills'))]).toEqual([1, false]);
});
