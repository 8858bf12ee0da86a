import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Call, type CallOptions, LOCAL_CALLER } from '../../src/core/call.ts';
import { createFetch, FETCH_LIMITS } from '../../src/kinds/fetch.ts';
import { AddressGuard } from '../../src/kinds/fetch-transport.ts';
import type { RunContext } from '../../src/kinds/kind.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { startService, type TestService } from '../support/service.ts';

const NODE = `export async function run({ url, ...options }) {
  const response = await fetch(url, options);
  return { status: response.status, text: await response.text() };
}`;
const PYTHON = `def run(url, ctx):\n    return ctx.fetch(url, method="POST", json={"n": 1}).json()\n`;
const STANDARD = `export async function run({ url }) {
  const [plain, other] = [await fetch(url), await fetch(new Request(url))];
  const light = [plain.ok, plain.headers.get('X-List'), plain.headers.get('none'), await plain.json()];
  return {
    light,
    isStandard: [plain instanceof Response, plain.headers instanceof Headers, String(plain)],
    readTwice: [plain.bodyUsed, await plain.text().catch((error) => error.name)],
    copied: [await other.clone().text(), new Headers(other.headers).get('x-list')],
    streamed: await new Response(other.body, other).text(),
  };
}`;

async function startSite() {
  const seen: string[] = [];
  const events = new EventEmitter();
  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url!, 'http://site');
    const { method, headers } = request;
    const body = await text(request);
    seen.push(`${method} ${pathname}`);
    if (pathname === '/redirect')
      response
        .writeHead(Number(searchParams.get('status') ?? 302), {
          location: searchParams.get('to') ?? '/redirect',
        })
        .end();
    else if (pathname === '/huge')
      response
        .writeHead(200, { 'content-encoding': 'gzip' })
        .end(gzipSync(Buffer.alloc(FETCH_LIMITS.responseBytes + 1)));
    else if (pathname === '/encoded')
      response
        .writeHead(200, { 'content-encoding': searchParams.get('as')!, 'x-list': ['a', 'b'] })
        .end(Buffer.from(searchParams.get('hex')!, 'hex'));
    else if (pathname === '/drop') request.socket.destroy();
    else if (pathname === '/hang') events.emit('hanging', response);
    else response.end(JSON.stringify({ method, headers, body }));
  });
  const port = await listenOnLoopback(server);
  return { host: `127.0.0.1:${port}`, url: `http://127.0.0.1:${port}`, port, seen, events, server };
}

const [site, second, ungranted] = await Promise.all([startSite(), startSite(), startSite()]);
const granting = (id: string, network: string, code = NODE) =>
  codeSkill(id, code, `permissions: {env: [SITE], network: ${network}}`);
let s: TestService;

beforeAll(async () => {
  const posting = `[{host: "${site.host}", methods: [GET, POST]}, "${second.host}"]`;
  const skills = {
    ...granting('none', '[]'),
    ...granting('reader', '["${SITE}"]'),
    ...granting('writer', posting),
    ...granting('python', posting, PYTHON),
    ...granting('prefixed', `["${site.url}/api"]`),
    ...granting('anywhere', '["*"]'),
    ...granting('sockets', 'true'),
    ...granting('standard', posting, STANDARD),
  };
  s = await startService({ skills, env: { SITE: site.host } });
});
afterAll(async () => {
  await s.close();
  for (const { server } of [site, second, ungranted]) server.close().closeAllConnections();
});

const echoOf = async (...call: Parameters<TestService['invoke']>) => {
  const { data, error } = await s.invoke(...call);
  return error ?? JSON.parse(data.text);
};
const denied = (words: string) => ({ code: 'PERMISSION_DENIED', message: expect.stringContaining(words) });

/** Calls the server-side fetch directly, for call options that no API exposes. */
function serverFetch(id: string, options: Partial<CallOptions>, url: string, method = 'GET') {
  const call = new Call({ caller: LOCAL_CALLER, ...options });
  const run = { call, skill: s.service.registry.viewFor(LOCAL_CALLER).resolve(id) } as RunContext;
  return {
    call,
    result: createFetch({ env: {}, policy: s.service.policy })(run, { url, method, headers: [] }),
  };
}

test('a host grant allows GET and HEAD on that host and port, and nothing else', async () => {
  expect(await echoOf('reader', { url: site.url })).toMatchObject({ method: 'GET' });
  expect((await s.invoke('reader', { url: site.url, method: 'HEAD' })).data).toEqual({
    status: 200,
    text: '',
  });
  expect(await echoOf('reader', { url: `${site.url}/no`, method: 'POST' })).toMatchObject(
    denied('methods: [POST]'),
  );
  const headers = { 'X-HTTP-Method-Override': 'DELETE' };
  expect(await echoOf('reader', { url: `${site.url}/no`, headers })).toMatchObject(denied('DELETE'));
  for (const id of ['reader', 'none'])
    expect(await echoOf(id, { url: ungranted.url })).toMatchObject(denied('permissions.network'));
  expect([...ungranted.seen, ...site.seen.filter((line) => line.endsWith('/no'))]).toEqual([]);
});

test('named methods are allowed, from both languages', async () => {
  expect(await echoOf('writer', { url: site.url, method: 'POST', body: '订单' })).toMatchObject({
    body: '订单',
  });
  expect(JSON.parse((await s.invoke('python', { url: site.url })).data.body)).toEqual({ n: 1 });
  expect(await echoOf('sockets', { url: site.url, method: 'DELETE' })).toMatchObject({ method: 'DELETE' });
});

test('a grant that is a URL allows only paths under that URL', async () => {
  expect(await echoOf('prefixed', { url: `${site.url}/api/orders` })).toMatchObject({ method: 'GET' });
  for (const path of ['/api2', '/api/../admin', '/api/..%2Fadmin'])
    expect(await echoOf('prefixed', { url: site.url + path })).toMatchObject({ code: 'PERMISSION_DENIED' });
});

test('each redirect is checked against the grants', async () => {
  const via = (to: string, status = 302) => `${site.url}/redirect?status=${status}&to=${to}`;
  expect(await echoOf('writer', { url: via(ungranted.url) })).toMatchObject(denied(ungranted.host));
  expect(await echoOf('writer', { url: via(second.url, 307), method: 'POST' })).toMatchObject(denied('POST'));
  expect(await echoOf('sockets', { url: via('file:///absent') })).toMatchObject(
    denied('only http and https'),
  );
  expect(ungranted.seen).toEqual([]);

  const headers = { authorization: 'Bearer for-the-first-site', 'x-kept': 'yes' };
  const echo = await echoOf('writer', { url: via(second.url, 303), method: 'POST', body: 'x', headers });
  expect([echo.method, echo.body, echo.headers['x-kept'], echo.headers.authorization]).toEqual([
    'GET',
    '',
    'yes',
    undefined,
  ]);
  expect((await s.invoke('writer', { url: via('/'), redirect: 'manual' })).data.status).toBe(302);
  expect((await echoOf('writer', { url: `${site.url}/redirect` })).message).toContain(
    'more than 20 redirects',
  );
});

test('private addresses are blocked unless a grant or the policy lists them', async () => {
  const spellings = ['127.0.0.1', 'localhost', '2130706433', '[::ffff:127.0.0.1]'];
  for (const host of spellings)
    expect(await echoOf('anywhere', { url: `http://${host}:${ungranted.port}` })).toMatchObject(
      denied('private address'),
    );
  expect(ungranted.seen).toEqual([]);

  const policy = join(
    writeFiles(tempFolder(), { 'policy.yaml': 'private_addresses: [127.0.0.0/8]' }),
    'policy.yaml',
  );
  const open = await startService({ skills: granting('anywhere', '["*"]'), settings: { policy } });
  onTestFinished(() => open.close());
  for (const host of spellings.slice(0, 2))
    expect((await open.invoke('anywhere', { url: `http://${host}:${site.port}` })).data.status).toBe(200);
});

test('which addresses are private', () => {
  const guard = new AddressGuard(['10.1.0.0/16', '*.internal']);
  const isAllowed = (address: string) => guard.allows('name.test', address);
  const closed = [
    '10.2.0.1',
    '172.16.0.1',
    '192.168.0.1',
    '169.254.1.1',
    '100.64.0.1',
    '0.0.0.0',
    '::1',
    'fe80::1',
    'fd12::1',
  ];
  expect(closed.filter(isAllowed)).toEqual([]);
  expect(['10.1.2.3', '93.184.216.34'].map(isAllowed)).toEqual([true, true]);
  expect(guard.allows('orders.internal', '10.2.0.1')).toBe(true);
});

test('a skill cannot choose the Host header, and traceparent is forwarded', async () => {
  const traceId = 'ab'.repeat(16);
  const traceparent = `00-${traceId}-${'cd'.repeat(8)}-01`;
  const { headers } = await echoOf(
    'writer',
    { url: site.url, headers: { host: 'other.test' } },
    { traceparent },
  );
  expect(headers).toMatchObject({ host: site.host, traceparent: expect.stringContaining(traceId) });
});

test.each([
  ['gzip', gzipSync('text')],
  ['deflate', deflateSync('text')],
  ['deflate', deflateRawSync('text')],
  ['gzip, br', brotliCompressSync(gzipSync('text'))],
  ['unknown', Buffer.from('text')],
])('a response in the encoding %s is decoded (%#)', async (encoding, body) => {
  const url = `${site.url}/encoded?as=${encoding}&hex=${body.toString('hex')}`;
  expect((await s.invoke('writer', { url })).data).toEqual({ status: 200, text: 'text' });
});

test("a handler's response behaves as a standard Response", async () => {
  const url = `${site.url}/encoded?as=identity&hex=${Buffer.from('["é"]').toString('hex')}`;
  expect((await s.invoke('standard', { url })).data).toEqual({
    light: [true, 'a, b', null, ['é']],
    isStandard: [true, true, '[object Response]'],
    readTwice: [true, 'TypeError'],
    copied: ['["é"]', 'a, b'],
    streamed: '["é"]',
  });
});

test('a text body gets the standard content type, and a GET cannot have one', async () => {
  expect(
    await echoOf('writer', { url: site.url, method: 'POST', body: 'é', headers: { 'X-A': 'b' } }),
  ).toMatchObject({
    body: 'é',
    headers: { 'content-type': 'text/plain;charset=UTF-8', 'x-a': 'b', accept: '*/*' },
  });
  expect(await echoOf('writer', { url: site.url, body: 'é' })).toMatchObject({ code: 'EXEC_FAILED' });
});

test('a response is limited by its decompressed size', async () => {
  expect(await echoOf('writer', { url: `${site.url}/huge` })).toMatchObject({ code: 'RESOURCE_EXCEEDED' });
});

test('a broken connection is a network error, which is retried for a skill with no effects', async () => {
  await expect(serverFetch('writer', {}, `${site.url}/drop`).result).rejects.toMatchObject({
    transient: 'network',
  });
  expect(await s.invoke('reader', { url: `${site.url}/drop` })).toMatchObject({
    success: false,
    attempts: 2,
  });
});

test('a POST without a response has an unknown outcome, unless it cannot have been sent', async () => {
  const errorOf = async (url: string) => (await s.invoke('writer', { url, method: 'POST' })).error;
  for (const path of ['/drop', '/redirect?status=303&to=/drop'])
    expect(await errorOf(site.url + path)).toMatchObject({ outcome_unknown: true, action: 'tell_user' });
  // The site does not speak TLS, so the handshake fails.
  const unsent = await errorOf(`https://${site.host}/`);
  expect([unsent.code, unsent.outcome_unknown]).toEqual(['EXEC_FAILED', undefined]);
});

test('with effects off, only GET and HEAD are sent', async () => {
  for (const id of ['writer', 'sockets']) {
    await expect(serverFetch(id, { effectsAllowed: false }, site.url, 'POST').result).rejects.toThrow(
      'effects off',
    );
    expect((await serverFetch(id, { effectsAllowed: false }, site.url).result).status).toBe(200);
  }
});

test('a stub replaces the network, and the grants still apply', async () => {
  const stubs = { fetch: () => new Response('stubbed', { status: 418 }) };
  expect(await serverFetch('writer', { stubs }, site.url).result).toMatchObject({
    status: 418,
    body: Buffer.from('stubbed'),
  });
  await expect(serverFetch('none', { stubs }, site.url).result).rejects.toThrow('permissions.network');
});

test('cancelling the call closes the connection', async () => {
  const { call, result } = serverFetch('writer', {}, `${site.url}/hang`);
  const [response] = await once(site.events, 'hanging');
  call.cancel();
  await Promise.all([expect(result).rejects.toMatchObject({ code: 'CANCELLED' }), once(response, 'close')]);
});
