import { once } from 'node:events';
import { request } from 'node:http';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { HTTP_LIMITS } from '../../src/http/limits.ts';
import { codeSkill } from '../support/files.ts';
import { type ModelServer, startModelServer } from '../support/model-server.ts';
import { ADMIN_KEY, bearer, startService, type TestService } from '../support/service.ts';

vi.mock('../../src/mcp/limits.ts', async (original) => ({
  MCP_LIMITS: { ...(await original<any>()).MCP_LIMITS, subscriptions: 4 },
}));
vi.mock('../../src/kinds/mcp/limits.ts', async (original) => ({
  MCP_SERVER_LIMITS: { ...(await original<any>()).MCP_SERVER_LIMITS, sessions: 2 },
}));

// The keyless caller uses up its share of each resource, and the admin is still served.
const other = bearer(ADMIN_KEY);
let s: TestService;
let model: ModelServer;
beforeAll(async () => {
  model = await startModelServer();
  const skills = {
    ...codeSkill('one', 'export const run = () => 1;'),
    'ask/skill.yaml': 'description: Answers.',
  };
  s = await startService({ skills, env: model.env });
});
afterAll(async () => {
  await model.close();
  await s.close();
});

/** Starts a request that stays open until the test ends. */
function open(path: string, headers: object) {
  const sent = request(s.url + path, {
    method: 'POST',
    agent: false,
    headers: { 'content-type': 'application/json', ...headers },
  });
  onTestFinished(() => void sent.destroy());
  return sent.on('error', () => {});
}

test('large bodies', async () => {
  const bytes = HTTP_LIMITS.largeBodiesTotalBytes / 32;
  const uploads = Array.from({ length: 33 }, () =>
    open('/v1/skills/one/invoke', { 'content-length': bytes }),
  );
  for (const upload of uploads) upload.flushHeaders();
  const [refused] = await Promise.any(uploads.map((upload) => once(upload, 'response')));
  expect(refused.statusCode).toBe(429);
  const input = { text: 'x'.repeat(HTTP_LIMITS.largeBodyBytes) };
  expect((await s.invoke('one', input, other)).data).toBe(1);
});

test('requests to the model', async () => {
  model.script(({ body }) => (JSON.stringify(body).includes('modest') ? 'Yes.' : { hang: true }));
  for (let n = 0; n < 512; n++) open('/v1/skills/ask/invoke', {}).end('{}');
  await expect.poll(() => model.requests.length, { timeout: 20_000 }).toBe(512);
  expect((await s.invoke('ask')).error.code).toBe('OVERLOADED');
  expect((await s.invoke('ask', { who: 'modest' }, other)).data).toBe('Yes.');
});

test('sessions with MCP servers', async () => {
  const upstream = await startService({ skills: codeSkill('one', 'export const run = () => ({ n: 1 });') });
  onTestFinished(() => upstream.close());
  const grant = `{host: "${upstream.url}", methods: [GET, POST, DELETE], headers: {X-User: "\${secrets.user}"}}`;
  await s.write({
    'up/skill.yaml': `id: up\nmcp: {url: "${upstream.url}/mcp"}\npermissions: {network: [${grant}]}`,
    'up/tools.json': '[{"name": "one"}]',
  });
  const callFor = (user: string, headers = {}) =>
    s.invoke('up_one', {}, { 'x-skill-secrets': JSON.stringify({ user }), ...headers });
  for (const user of ['a', 'b']) expect((await callFor(user)).data).toEqual({ n: 1 });
  expect((await callFor('c')).error.code).toBe('OVERLOADED');
  expect((await callFor('c', other)).data).toEqual({ n: 1 });
});

test('MCP subscriptions', async () => {
  const [method, version] = ['subscriptions/listen', '2026-07-28'];
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': version,
    'io.modelcontextprotocol/clientCapabilities': {},
  };
  const params = { _meta, notifications: { toolsListChanged: true } };
  const subscribe = async (headers = {}) => {
    const accept = 'application/json, text/event-stream';
    const sent = open('/mcp', { accept, 'mcp-protocol-version': version, 'mcp-method': method, ...headers });
    const [response] = await once(
      sent.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })),
      'response',
    );
    return response.on('error', () => {}).headers['content-type'];
  };
  for (let n = 0; n < 4; n++) expect(await subscribe()).toMatch('text/event-stream');
  expect(await subscribe()).toBe('application/json');
  expect(await subscribe(other)).toMatch('text/event-stream');
});
