import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { startUpstream, type Upstream } from '../import/upstream.ts';
import { startService, type TestService } from '../support/service.ts';

const KEY = 'key-5f0c9a17e2';
const color = '{{request.color}}';

// The examples of the OpenAPI specification: a string, a list and an object in each style.
const STYLE_CASES: [place: string, style: string, explode: boolean, ...expected: string[]][] = [
  ['path', 'simple', false, 'blue', 'blue,black', 'R,100,G,200'],
  ['path', 'simple', true, 'blue', 'blue,black', 'R=100,G=200'],
  ['path', 'label', false, '.blue', '.blue,black', '.R,100,G,200'],
  ['path', 'label', true, '.blue', '.blue.black', '.R=100.G=200'],
  ['path', 'matrix', false, ';color=blue', ';color=blue,black', ';color=R,100,G,200'],
  ['path', 'matrix', true, ';color=blue', ';color=blue;color=black', ';R=100;G=200'],
  ['query', 'form', false, '?color=blue', '?color=blue,black', '?color=R,100,G,200'],
  ['query', 'form', true, '?color=blue', '?color=blue&color=black', '?R=100&G=200'],
  ['query', 'spaceDelimited', false, '?color=blue', '?color=blue%20black', '?color=R%20100%20G%20200'],
  ['query', 'pipeDelimited', false, '?color=blue', '?color=blue%7Cblack', '?color=R%7C100%7CG%7C200'],
  [
    'query',
    'deepObject',
    true,
    '?color=blue',
    '?color%5B0%5D=blue&color%5B1%5D=black',
    '?color%5BR%5D=100&color%5BG%5D=200',
  ],
];

let api: Upstream;
let s: TestService;

beforeAll(async () => {
  api = await startUpstream();
  const skill = (id: string, http: object, manifest: object = {}, grant: object = {}) => ({
    [`${id}/skill.yaml`]: stringify({
      description: `The ${id} skill.`,
      http: { url: `${api.url}/`, ...http },
      permissions: { network: [{ host: api.url, methods: ['GET', 'POST'], ...grant }] },
      ...manifest,
    }),
  });
  const post = { method: 'POST', body: '{{request.body}}' };
  const output_schema = { type: 'object', properties: { id: { type: 'integer' } }, required: ['id'] };
  const skills = Object.assign(
    {},
    ...STYLE_CASES.map(([place, style, explode]) =>
      skill(`${style}_${explode}`, {
        ...(place === 'path' ? { url: `${api.url}/${color}` } : { query: { color } }),
        styles: { [place]: { color: { style, explode } } },
      }),
    ),
    skill('item', {
      url: `${api.url}/items/{{request.id}}/parts?fixed=1`,
      query: { q: '{{request.q}}', path: '{{request.path}}' },
      headers: { 'X-Tag': '{{request.tag}}' },
      cookies: { session: '{{request.session}}' },
      styles: { query: { path: { allow_reserved: true } } },
    }),
    skill('get', {}, { retry: { backoff: '1ms' } }),
    skill('post', post),
    skill('form', { ...post, content_type: 'application/x-www-form-urlencoded' }),
    skill('multipart', { ...post, content_type: 'multipart/form-data', files: ['photos'] }),
    skill('upload', { ...post, content_type: 'image/png', files: true }),
    skill('strict', {}, { output_schema }),
    skill('advisory', { validate_response: false }, { output_schema }),
    skill('ungranted', { method: 'DELETE' }),
    skill('keyed', { query: { key: '{{request.key}}', q: 'a b' } }, {}, { query: { key: '${API_KEY}' } }),
    skill(
      'variable',
      { url: '${API_URL}/v2' },
      { permissions: { env: ['API_URL'], network: ['${API_URL}'] } },
    ),
    skill('bad_key', { querry: {} }),
    skill('bad_url', { url: '{{request.url}}' }),
    skill('bad_body', { body: 'x' }),
    skill('bad_root', { query: { a: '{{item}}' } }),
    skill('bad_name', { query: { a: '{{request.limt}}' } }, { input_schema: { properties: { limit: {} } } }),
    skill('bad_empty', {}, { http: null }),
  );
  s = await startService({ skills, env: { API_KEY: KEY, API_URL: api.url } });
});
beforeEach(() => api.reset());
afterAll(async () => {
  await s.close();
  api.close();
});

const invokeWithFiles = async (id: string, body: unknown, files: object) =>
  (await s.request('POST', `/v1/skills/${id}/invoke`, { input: { body }, files })).body;

test.each(STYLE_CASES)(
  'a %s parameter in the style %s, explode %s',
  async (_place, style, explode, ...expected) => {
    for (const value of ['blue', ['blue', 'black'], { R: 100, G: 200 }])
      await s.invoke(`${style}_${explode}`, { color: value });
    expect(api.requests.map(({ url }) => url.slice(1))).toEqual(expected);
  },
);

test('each value stays in its place, and a missing one is left out', async () => {
  const input = {
    id: '../admin?x=1#',
    q: '{{context}}&a=+é',
    path: 'a/b?c&d#',
    tag: [1, 2],
    session: 'a; b=c',
  };
  expect(await s.invoke('item', input)).toMatchObject({ success: true, data: { ok: true } });
  expect(api.last).toMatchObject({
    url: '/items/..%2Fadmin%3Fx%3D1%23/parts?fixed=1&q=%7B%7Bcontext%7D%7D%26a%3D%2B%C3%A9&path=a/b?c%26d%23',
    headers: { 'x-tag': '1,2', cookie: 'session=a%3B%20b%3Dc' },
  });
  await s.invoke('item', { id: 9007199254740993n, q: null });
  expect(api.last.url).toBe('/items/9007199254740993/parts?fixed=1');
  expect(Object.keys(api.last.headers).filter((name) => /tag|cookie/.test(name))).toEqual([]);
});

test.each([{ id: '..' }, { id: '.' }, { id: '' }, { id: null }, { id: 1, tag: 'a\r\nX-Admin: 1' }])(
  '%j cannot be encoded, so nothing is sent',
  async (input) => {
    expect((await s.invoke('item', input)).error.code).toBe('INVALID_PARAMS');
    expect(api.requests).toEqual([]);
  },
);

test('JSON, form and file bodies', async () => {
  await s.invoke('post', { body: { id: 9007199254740993n, note: null } });
  await s.invoke('post');
  await s.invoke('form', { body: { a: 'x&y z', list: [1, 2] } });
  await invokeWithFiles('upload', 'a.png', { 'a.png': 'bytes' });
  expect(api.requests.map(({ headers, body }) => [headers['content-type'], String(body)])).toEqual([
    ['application/json', '{"id":9007199254740993,"note":null}'],
    [undefined, ''],
    ['application/x-www-form-urlencoded', 'a=x%26y%20z&list=1&list=2'],
    ['image/png', 'bytes'],
  ]);
  expect((await invokeWithFiles('upload', '/etc/hostname', {})).error.code).toBe('INVALID_PARAMS');
});

test('a multipart body carries fields and input files', async () => {
  const bytes = Buffer.from([0, 255, 13, 10]);
  const body = { photos: ['in/a.png'], 'a"b': 'one\ntwo', meta: { size: 1 } };
  await invokeWithFiles('multipart', body, { 'in/a.png': { base64: bytes.toString('base64') } });
  const headers = { 'content-type': api.last.headers['content-type']! };
  const form = await new Response(api.last.body, { headers }).formData();
  const photo = form.get('photos') as File;
  expect([photo.name, photo.type, Buffer.from(await photo.arrayBuffer())]).toEqual([
    'a.png',
    'image/png',
    bytes,
  ]);
  expect([form.get('a"b'), form.get('meta')]).toEqual(['one\ntwo', '{"size":1}']);
});

test.each([
  ['application/vnd.api+json', '[9007199254740993]', [9007199254740993n]],
  ['application/json', '\uFEFF{"success":false}', { success: false }],
  ['application/json', '<html>', '<html>'],
  ['application/json', '', null],
  ['text/plain; charset=iso-8859-1', Buffer.from('é', 'latin1'), 'é'],
  ['application/xml', '<a/>', '<a/>'],
])('a response of the type %s: %s', async (type, body, data) => {
  api.replies.push({ headers: { 'content-type': type }, body });
  expect((await s.invoke('get')).data).toEqual(data);
});

test.each([
  ['attachment; filename="../../report.pdf"', 'report.pdf'],
  ['attachment; filename=".."', 'response.pdf'],
  ['', 'response.pdf'],
])('a binary response with the disposition %j is the output file %s', async (disposition, file) => {
  const body = Buffer.from([37, 0, 255]);
  api.replies.push({
    headers: { 'content-type': 'application/pdf', 'content-disposition': disposition },
    body,
  });
  const { data, files } = await s.invoke('get');
  expect(data).toEqual({ file, content_type: 'application/pdf', size: 3 });
  expect(Buffer.from(await (await fetch(s.url + files[0].url)).arrayBuffer())).toEqual(body);
});

test('paging links reach programs and models, and an advisory schema fails no client', async () => {
  const reply = {
    headers: { link: '</items?page=2,3>; rel="next", </a.css>; rel=preload' },
    body: '{"id":"a"}',
  };
  const links = { next: `${api.url}/items?page=2,3` };
  api.replies.push(reply, reply, reply);
  expect((await s.invoke('strict')).error.code).toBe('INVALID_OUTPUT');
  expect(await s.invoke('advisory')).toMatchObject({ data: { id: 'a' }, links });

  const client = new Client({ name: 'test', version: '1' });
  await client.connect(new StreamableHTTPClientTransport(new URL(`${s.url}/mcp`)));
  onTestFinished(() => client.close());
  await client.listTools();
  expect(await client.callTool({ name: 'advisory', arguments: {} })).toMatchObject({
    content: [{ text: JSON.stringify({ result: { id: 'a' }, links }) }],
    structuredContent: { id: 'a' },
  });
});

test.each([
  [400, 'INVALID_PARAMS', 'fix_and_retry', 1],
  [401, 'PERMISSION_DENIED', 'tell_user', 1],
  [404, 'NOT_FOUND', 'tell_user', 1],
  [409, 'CONFLICT', 'tell_user', 1],
  [429, 'OVERLOADED', 'retry_later', 1],
  [500, 'EXEC_FAILED', 'try_another_way', 1],
  [503, 'UNAVAILABLE', 'retry_later', 2],
  [504, 'TIMEOUT', 'retry_later', 2],
])('a GET that is answered with %i is %s', async (status, code, action, requests) => {
  api.replies.push({ status, body: 'the reason' }, { status, body: 'the reason' });
  expect((await s.invoke('get')).error).toEqual({
    code,
    action,
    message: expect.stringContaining('the reason'),
  });
  expect(api.requests).toHaveLength(requests);
});

test.each([403, 429, 503])('Retry-After on a %i is passed on', async (status) => {
  api.replies.push({ status, headers: { 'retry-after': '120' } });
  const { headers, body } = await s.request('POST', '/v1/skills/get/invoke', { input: {} });
  expect([headers.get('retry-after'), body.error.code, api.requests.length]).toEqual([
    '120',
    'OVERLOADED',
    1,
  ]);
});

test('a POST follows the rule on effects', async () => {
  api.replies.push({ status: 503 }, { status: 422 }, { status: 303, headers: { location: '/orders/7' } });
  expect((await s.invoke('post')).error).toMatchObject({
    action: 'tell_user',
    outcome_unknown: true,
    effects: [{ method: 'POST', outcome: 'unknown' }],
  });
  expect((await s.invoke('post')).error).toMatchObject({
    action: 'fix_and_retry',
    effects: [{ outcome: 'refused' }],
  });
  expect((await s.invoke('post')).data).toEqual({ location: '/orders/7' });
  expect((await s.invoke('ungranted')).error.code).toBe('PERMISSION_DENIED');
  expect(api.requests).toHaveLength(3);
});

test("a grant's query replaces the caller's value, and is masked where the API repeats it", async () => {
  api.replies.push({ headers: { link: `</?key=${KEY}&page=2>; rel=next` }, body: `{"next":"/?key=${KEY}"}` });
  const result = await s.invoke('keyed', { key: 'mine' });
  expect(api.last.url).toBe(`/?q=a%20b&key=${KEY}`);
  expect(result).toMatchObject({
    data: { next: '/?key=***' },
    links: { next: `${api.url}/?key=***&page=2` },
  });
});

test('the base URL can come from a variable', async () => {
  await s.invoke('variable');
  expect(api.last.url).toBe('/v2');
});

test.each([
  ['bad_key', 'did you mean "query"?'],
  ['bad_url', 'http.url must be a URL that starts with'],
  ['bad_body', 'a GET request cannot have a body'],
  ['bad_root', 'can refer only to request and context'],
  ['bad_name', 'did you mean "limit"?'],
  ['bad_empty', 'http must be a mapping'],
])('%s does not load', (skill, message) => {
  expect(s.service.registry.catalog.problems).toContainEqual(
    expect.objectContaining({ skill, severity: 'error', message: expect.stringContaining(message) }),
  );
});

test('a number in the query or a header is sent as it is written', async () => {
  const http = `{url: '${api.url}/', query: {version: 1.10, zip: 01234}, headers: {X-Version: 2.0}}`;
  await s.write({ 'spelled/skill.yaml': `http: ${http}\npermissions: {network: ['${api.url}']}` });
  await s.invoke('spelled');
  expect(api.last).toMatchObject({ url: '/?version=1.10&zip=01234', headers: { 'x-version': '2.0' } });
});
