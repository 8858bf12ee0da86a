import { once } from 'node:events';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { CONTEXT_BYTES } from '../../src/core/call.ts';
import { HTTP_LIMITS } from '../../src/http/limits.ts';
import { INVOKE_LIMITS } from '../../src/invoke/limits.ts';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

const path = '/v1/skills/echo/invoke';
let s: TestService;
beforeAll(async () => {
  s = await startService({ skills: codeSkill('echo', 'export const run = (input) => input;') });
});
afterEach(async () =>
  expect((await s.invoke('echo', { still: 'serving' })).data).toEqual({ still: 'serving' }),
);
afterAll(() => s.close());

const open = () => connect(Number(new URL(s.url).port), '127.0.0.1');
const head = (bytes: number) =>
  `POST ${path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: ${bytes}\r\n`;

test.each([
  ['malformed JSON', '{"input": {', /not valid JSON/],
  ['bytes that are not UTF-8', Buffer.from('{"input":{"a":"\xe9"}}', 'latin1'), /utf-8/i],
  ['deep nesting', `{"input":${'['.repeat(100_000)}`, /128 levels/],
  ['arguments outside input', '{"text": "hi"}', /text/],
  ['a body that is not an object', 'null', /object/],
  ['two inputs', '{"input": {"a": 1}, "input": {"a": 2}}', /two values/i],
  ['two values for an argument', '{"input": {"a": 1, "a": 2}}', /two values|twice/i],
])('%s', async (_name, body, message) => {
  const response = await s.request('POST', path, body);
  expect(response).toMatchObject({
    status: 400,
    body: { success: false, error: { code: 'INVALID_PARAMS' } },
  });
  expect(response.body.error.message).toMatch(message);
});

test('the wrong content type', async () => {
  const { body } = await s.http.post(path).type('form').send('{"input":{}}').expect(400);
  expect(body.error.message).toContain('application/json');
});

const part = (name: string, content: string) =>
  `--b\r\nContent-Disposition: form-data; name="file"; filename="${name}"\r\n\r\n${content}\r\n`;
const parts = (count: number, content: string) =>
  `${Array.from({ length: count }, (_, at) => part(`f${at}`, content)).join('')}--b--`;

test.each([
  ['without a boundary', '', () => parts(1, 'x'), 400],
  ['that ends inside a part', '; boundary=b', () => part('f', 'x'), 400],
  ['with too many parts', '; boundary=b', () => parts(2 * INVOKE_LIMITS.filesPerCall, 'x'), 413],
  [
    'whose parts are too large together',
    '; boundary=b',
    () => parts(3, 'x'.repeat(HTTP_LIMITS.bodyBytes / 2)),
    413,
  ],
])('a form %s', async (_name, parameters, body, status) => {
  const headers = { 'content-type': `multipart/form-data${parameters}` };
  const response = await fetch(s.url + path, { method: 'POST', headers, body: body() });
  expect(response.status).toBe(status);
});

test('a body over the limit', async () => {
  const response = await s.request('POST', path, { input: { text: 'x'.repeat(HTTP_LIMITS.bodyBytes) } });
  expect(response).toMatchObject({ status: 413, body: { error: { code: 'TOO_LARGE' } } });
});

// Python's HTTP clients work this way, and report a broken pipe if the server closes first.
describe.each(['close', 'keep-alive'])(
  'a client that sends everything before it reads (%s)',
  (connection) => {
    const bytes = 3 * HTTP_LIMITS.bodyBytes;
    test.each([
      ['a body over the limit', head(bytes), 413],
      ['an MCP body over the limit', head(bytes).replace(path, '/mcp'), 413],
      ['the wrong content type', head(bytes).replace('json', 'xml'), 400],
      ['a malformed URL', head(bytes).replace('echo', '%zz'), 400],
      ['headers over the limit', `${head(bytes)}X: ${'x'.repeat(200_000)}\r\n`, 413],
    ])('gets the error for %s', async (_name, start, status) => {
      const socket = open().pause();
      await once(socket.end(`${start}Connection: ${connection}\r\n\r\n${' '.repeat(bytes)}`), 'finish');
      expect(await text(socket)).toMatch(new RegExp(`^HTTP/1.1 ${status}.*"success":false`, 's'));
    });
  },
);

test('a request that follows a rejected body on its connection is answered', async () => {
  const socket = open();
  const bytes = HTTP_LIMITS.bodyBytes + 1;
  socket.write(`${head(bytes)}\r\n${' '.repeat(bytes)}${head(2)}Connection: close\r\n\r\n{}`);
  expect(await text(socket)).toMatch(/^HTTP\/1.1 413.*HTTP\/1.1 200/s);
});

test('an error is sent before the body arrives, and the connection closes after it', async () => {
  const socket = open();
  const bytes = HTTP_LIMITS.bodyBytes + 1;
  socket.write(`${head(bytes)}Connection: close\r\n\r\n`);
  expect(String(await once(socket, 'data'))).toContain('"code":"TOO_LARGE"');
  socket.write(' '.repeat(bytes));
  expect(await once(socket, 'close')).toEqual([false]);
});

test('a context over the limit, or not an object', async () => {
  expect((await s.request('POST', path, { context: { a: 'x'.repeat(CONTEXT_BYTES) } })).status).toBe(413);
  expect((await s.request('POST', path, {}, { 'x-skill-context': '[1]' })).status).toBe(400);
});

test.each([
  ['/v1/skills/nothing/invoke', 404, 'SKILL_NOT_FOUND'],
  ['/v1/skills/echo@9/invoke', 404, 'SKILL_NOT_FOUND'],
  ['/v1/nothing', 404, 'NOT_FOUND'],
  ['/v1/skills/%zz/invoke', 400, 'INVALID_PARAMS'],
])('POST %s', async (url, status, code) => {
  expect(await s.request('POST', url, {})).toMatchObject({ status, body: { error: { code } } });
});

test('malformed HTTP gets the standard error format', async () => {
  expect(await text(open().end('HELLO\r\n\r\n'))).toMatch(/^HTTP\/1.1 400.*"code":"INVALID_PARAMS"/s);
  expect(await text(open().end(`${head(0)}X: ${'x'.repeat(20_000)}\r\n\r\n`))).toContain(
    '"code":"TOO_LARGE"',
  );
});

test('an empty body and a byte order mark are accepted', async () => {
  expect((await s.request('POST', path)).body.data).toEqual({});
  expect((await s.request('POST', path, '\ufeff{"input":{"a":1}}')).body.data).toEqual({ a: 1 });
});

test('large bodies share a bounded amount of memory', async () => {
  const send = () => s.request('POST', path, { input: { text: 'x'.repeat(HTTP_LIMITS.bodyBytes - 100) } });
  const part = 8 * 1024 * 1024;
  const sockets = Array.from({ length: HTTP_LIMITS.largeBodiesTotalBytes / part }, open);
  await Promise.all(
    sockets.map(
      (socket) => (socket.write(`${head(part)}Expect: 100-continue\r\n\r\n`), once(socket, 'data')),
    ),
  );
  for (const socket of sockets) socket.write(' '.repeat(part - 1));
  await expect.poll(async () => (await send()).status).toBe(429);
  for (const socket of sockets) socket.destroy();
  await expect.poll(async () => (await send()).status).not.toBe(429);
});
