import { readdirSync, readFileSync } from 'node:fs';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, inject, test } from 'vitest';
import { STORE_LIMITS } from '../../src/db/limits.ts';
import { runCli } from '../support/cli.ts';
import { codeSkill, writeFiles } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { type ModelServer, startModelServer } from '../support/model-server.ts';
import { bearer, startService, type TestService } from '../support/service.ts';

// Every credential in this file starts with `zq7`.
const secrets = { crm: 'zq7-crm-token', other: 'zq7-other-token' };
const GRANT = 'permissions: {secrets: [crm]}';
const LOGIN_SCHEMA = `input_schema:
  type: object
  $defs: {Code: {type: string, writeOnly: true}}
  properties:
    user: {type: string}
    word: {type: string, format: password, minLength: 12}
    codes: {type: array, items: {$ref: '#/$defs/Code'}}
    options: {type: object}`;

const session = (version: number) =>
  codeSkill(
    'session',
    `export const run = ({ password }, ctx) => ({ token: 'zq7-${version}', note: ['${version}', password, ctx.secrets.crm].join(' ') });`,
    `version: ${version}.0.0\n${GRANT}`,
    `session_v${version}`,
  );

let s: TestService;
let model: ModelServer;
let [home, elsewhere] = ['', ''];
const received: { url?: string; headers: IncomingHttpHeaders }[] = [];
const servers = [0, 1].map(() =>
  createServer(({ url, headers }, response) => {
    received.push({ url, headers });
    const location = new URL(url!, 'http://any').searchParams.get('to');
    if (location) response.writeHead(302, { location }).end();
    else if (url === '/refuse') response.writeHead(401).end(`Bad key: ${headers.authorization}`);
    else if (url === '/echo')
      response.setHeader('x-sent', headers.authorization!).end(JSON.stringify(headers));
    else response.end('ok');
  }),
);

beforeAll(async () => {
  [home = '', elsewhere = ''] = (await Promise.all(servers.map(listenOnLoopback))).map(
    (port) => `127.0.0.1:${port}`,
  );
  const headers = '{Authorization: "Bearer ${secrets.crm}", X-Api-Key: "${API_KEY}", X-Tenant: "${TENANT}"}';
  model = await startModelServer();
  s = await startService({
    env: { API_KEY: 'zq7-variable', TENANT: 'acme-corporation', ...model.env },
    skills: {
      ...codeSkill('node', 'export const run = (_, ctx) => ({ ...ctx.secrets });', GRANT),
      ...codeSkill('python', 'def run(ctx):\n    return dict(ctx.secrets)', GRANT),
      ...codeSkill(
        'parent',
        `export const run = async (_, ctx) => ({ own: ctx.secrets, child: await ctx.invoke('node') });`,
        'permissions: {skills: [node]}',
      ),
      ...codeSkill(
        'careless',
        `export function run(_, { secrets: { crm }, log, invoke }) {
          log('using', crm, btoa(crm));
          return invoke('fails', { note: 'key ' + crm });
        }`,
        'permissions: {secrets: [crm], skills: [fails]}',
      ),
      ...codeSkill(
        'keeper',
        'let kept; export const run = (_, ctx) => ctx.log(`kept ${(kept ??= ctx.secrets.crm)}`) ?? 1;',
        GRANT,
      ),
      ...session(1),
      ...session(2),
      'prompt/skill.yaml': `description: Answers.\n${LOGIN_SCHEMA}\noutput_schema: {type: object, required: [done]}`,
      ...codeSkill('fails', 'export function run(input) { throw new Error(JSON.stringify(input)); }'),
      ...codeSkill(
        'login',
        `export const run = (input, ctx) => ctx.invoke('fails', { copy: [input.word, ctx.context.token] });`,
        `${LOGIN_SCHEMA}\npermissions: {skills: [fails]}`,
      ),
      ...codeSkill(
        'printer',
        `export const run = (input, ctx) => ctx.log(input.word, ctx.context.token) ?? 1;`,
        LOGIN_SCHEMA,
      ),
      'renames/skill.yaml': `description: Passes a password on.
steps: [{skill: printer, inputs: {word: "{{request.code}}"}}, {skill: fails, inputs: {}}]`,
      ...codeSkill('issuer', `export const run = () => ({ access_token: 'zq7-issued' });`),
      ...codeSkill('unrecorded', 'export const run = () => 1;', 'record: false'),
      ...codeSkill(
        'reader',
        'def run():\n    text = open("a.txt").read()\n    return [len(text), text[-5:]]',
      ),
      ...codeSkill('gated', 'def run():\n    return len(open("a.txt").read())', 'approval: required'),
      'reads_first/skill.yaml': 'description: Waits at its second step.\nsteps: [reader, gated]',
      'echo/skill.yaml': `description: Echoes.
http: {url: "http://${home}/echo"}
permissions: {network: [{host: "${home}", headers: ${headers}}]}`,
      ...codeSkill(
        'client',
        `export async function run({ url }, ctx) {
          const response = await fetch(url, { headers: { authorization: 'from the code' } });
          return { text: await response.text(), sees: [ctx.secrets, process.env.API_KEY ?? null] };
        }`,
        `permissions:\n  network:\n    - {host: "${home}", headers: ${headers}}\n    - "${elsewhere}"\n    - {host: api.invalid, headers: ${headers}}`,
      ),
    },
  });
});
afterAll(async () => {
  await s.close();
  await model.close();
  for (const server of servers) server.close();
});
beforeEach(() => void (received.length = 0));

const call = async (id: string, body: object, headers?: Record<string, string>) =>
  (await s.request('POST', `/v1/skills/${id}/invoke`, body, headers)).body;
const storedText = () =>
  readdirSync(s.dataDir, { withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ name }) => readFileSync(join(s.dataDir, name), 'latin1'))
    .join();
const entryOf = async (id: string) => (await s.admin('GET', `/v1/invocations?id=${id}`)).body.invocations[0];
const replayOf = async (against: string, id: string) =>
  (await s.admin('POST', '/v1/replay', { against, id })).body.results[0];

describe('per-call secrets', () => {
  const header = { 'x-skill-secrets': JSON.stringify({ crm: 'from-header' }) };

  test.each(['node', 'python'])(
    'a %s handler sees only those that it is granted, and only for one call',
    async (id) => {
      expect((await call(id, { secrets })).data).toEqual({ crm: secrets.crm });
      expect((await call(id, {})).data).toEqual({});
    },
  );

  test('a sub-skill has its own grants', async () => {
    expect((await call('parent', { secrets })).data).toEqual({ own: {}, child: { crm: secrets.crm } });
  });

  test('the header wins over the body, and a form and tool calls take them too', async () => {
    expect((await call('node', { secrets }, header)).data).toEqual({ crm: 'from-header' });
    const form = await s.http.post('/v1/skills/node/invoke').field('secrets', JSON.stringify(secrets));
    expect(form.body.data).toEqual({ crm: secrets.crm });
    const calls = [{ id: '1', type: 'function', function: { name: 'node', arguments: '{}' } }];
    const { body } = await s.request('POST', '/v1/tool-calls', { calls, secrets });
    expect(body.messages[0].content).toContain(secrets.crm);
  });

  test('MCP takes them from _meta and from the header', async () => {
    const params = { name: 'node', _meta: { secrets } };
    const message = { jsonrpc: '2.0', id: 1, method: 'tools/call', params };
    const resultWith = async (headers = {}) =>
      (await s.request('POST', '/mcp', message, headers)).body.result;
    expect((await resultWith()).structuredContent).toEqual({ crm: secrets.crm });
    expect((await resultWith(header)).structuredContent).toEqual({ crm: 'from-header' });
  });

  test('the command line reads them from a file, and a test case can set them', async () => {
    const cwd = writeFiles(join(s.folder, 'cli'), {
      ...codeSkill('node', 'export const run = (_, ctx) => ctx.secrets;', GRANT, 'skills/node'),
      'skills/node/tests/cases.json': JSON.stringify([{ input: {}, secrets, output: { crm: secrets.crm } }]),
      'secrets.json': `\uFEFF${JSON.stringify(secrets)}\r\n`,
    });
    const { stdout } = await runCli(['run', 'node', '--secrets', '@secrets.json'], { cwd });
    expect(JSON.parse(stdout).data).toEqual({ crm: secrets.crm });
    expect(await runCli(['test'], { cwd })).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('1 passed'),
    });
  });

  test.each([
    [{ secrets: 'zq7-bare' }, {}, 'INVALID_PARAMS'],
    [{ secrets: { crm: ['zq7-list'] } }, {}, 'INVALID_PARAMS'],
    [{}, { 'x-skill-secrets': '{"crm": "zq7-cut' }, 'INVALID_PARAMS'],
    [{ secrets: { crm: 'zq7'.repeat(3000) } }, {}, 'TOO_LARGE'],
  ])('bad secrets are refused without being quoted: %#', async (body, headers, code) => {
    const { error } = await call('node', body, headers);
    expect(error.code).toBe(code);
    expect(error.message).not.toContain('zq7');
  });

  test('a repeat under an idempotency key may have new secrets', async () => {
    const send = (crm: string) => call('fails', { secrets: { crm } }, { 'idempotency-key': 'k' });
    const first = await send('zq7-first');
    expect(await send('zq7-refreshed')).toMatchObject({ id: first.id, error: { code: 'EXEC_FAILED' } });
  });

  test('they are masked in errors and prints, and a replay says that it needs them', async () => {
    const { id, error } = await call('careless', { secrets });
    expect(error.message).toContain('key ***');
    expect((await s.logged((line) => line.id === id && line.source === 'skill')).msg).toBe('using *** ***');
    expect(await replayOf('careless', id)).toMatchObject({
      verdict: 'skipped',
      reason: expect.stringContaining('secrets'),
    });
  });

  test('one that code keeps is masked in the prints of a later call', async () => {
    await call('keeper', { secrets });
    const { id } = await call('keeper', {});
    expect((await s.logged((line) => line.id === id && line.source === 'skill')).msg).toBe('kept ***');
  });

  test('a call whose skill uses none of its secrets is still replayed', async () => {
    const { id } = await call('fails', { secrets });
    expect((await replayOf('fails', id)).verdict).toBe('still_failing');
  });
});

describe("a grant's headers", () => {
  const get = (url: string, sent: object = secrets) => call('client', { input: { url }, secrets: sent });
  const keysSent = () => received.map(({ headers }) => headers['x-api-key']);

  test('the server adds them, and the code never has their values', async () => {
    expect((await get(`http://${home}/`)).data).toEqual({ text: 'ok', sees: [{}, null] });
    expect(received[0]!.headers).toMatchObject({
      authorization: `Bearer ${secrets.crm}`,
      'x-api-key': 'zq7-variable',
    });
  });

  test('they go to no other host, and follow no redirect', async () => {
    await get(`http://${elsewhere}/`);
    await get(`http://${home}/?to=http://${elsewhere}/`);
    await get(`http://${elsewhere}/?to=http://${home}/`);
    await get(`http://${home}/?to=/next`);
    const key = 'zq7-variable';
    expect(keysSent()).toEqual([undefined, key, undefined, undefined, undefined, key, undefined]);
  });

  test('a refusal that quotes them is masked', async () => {
    expect((await get(`http://${home}/refuse`)).data.text).toBe('Bad key: Bearer ***');
  });

  test('a success that echoes them is masked, except for a value that is no credential', async () => {
    const seen = { authorization: 'Bearer ***', 'x-api-key': '***', 'x-tenant': 'acme-corporation' };
    expect(JSON.parse((await get(`http://${home}/echo`)).data.text)).toMatchObject(seen);
    expect((await call('echo', { secrets })).data).toMatchObject(seen);
  });

  test.each([
    [() => home, {}, 'needs the secret crm'],
    [() => home, { crm: 'zq7\r\nX-Other: 1' }, 'invalid character'],
    [() => 'api.invalid', secrets, 'plain HTTP'],
  ])('nothing is sent if they cannot be added safely: %#', async (host, sent, message) => {
    const { error } = await get(`http://${host()}/`, sent);
    expect(error).toMatchObject({ code: 'PERMISSION_DENIED', message: expect.stringContaining(message) });
    expect(received).toEqual([]);
  });
});

describe('a job', () => {
  const submit = async (id: string, body: object) => (await call(id, body, { prefer: 'respond-async' })).id;
  const resultOf = async (id: string, headers?: Record<string, string>) =>
    (await s.request('GET', `/v1/invocations/${id}?wait=20`, undefined, headers)).body;

  test('with secrets has its files encrypted, however it comes to be stored', async () => {
    // Only its encrypted form needs a second chunk.
    const text = 'zq7-file-ending'.padStart(STORE_LIMITS.blobChunkBytes, 'x');
    const body = { secrets, files: { 'a.txt': text, empty: '' } };
    expect((await resultOf(await submit('reader', body))).data).toEqual([text.length, 'nding']);
    for (const skill of ['gated', 'reads_first']) {
      const { id, approval } = await call(skill, body);
      expect(storedText()).not.toContain('zq7-file');
      await s.admin('POST', `/v1/approvals/${approval.id}`, { decision: 'approve' });
      expect((await resultOf(id)).data).toBe(text.length);
    }
  });

  test('shows a viewer no result that has a credential or may not be recorded', async () => {
    const viewer = bearer((await s.admin('POST', '/v1/keys', { name: 'vera', role: 'viewer' })).body.key);
    for (const [skill, data] of Object.entries({
      node: { crm: secrets.crm },
      issuer: { access_token: 'zq7-issued' },
      unrecorded: 1,
    })) {
      const id = await submit(skill, { secrets });
      expect((await resultOf(id)).data).toEqual(data);
      expect(await resultOf(id, viewer)).toMatchObject({ status: 'succeeded', data: '[redacted]' });
      const events = await s.request('GET', `/v1/invocations/${id}/events`, undefined, viewer);
      expect(events.body).toContain('"data":"[redacted]"');
    }
    expect((await resultOf(await submit('printer', {}), viewer)).data).toBe(1);
  });
});

describe('a stored call', () => {
  test('has none in its prints, or under another name in the workflow above it', async () => {
    const { id } = await call('renames', {
      input: { code: 'zq7-renamed-word' },
      context: { token: 'zq7-c' },
    });
    expect((await entryOf(id)).arguments).toBe('{"code":"***"}');
    const direct = await call('printer', {
      input: { word: 'zq7-printed-word' },
      context: { token: 'zq7-c' },
    });
    expect((await s.logged((line) => line.id === direct.id && line.source === 'skill')).msg).toBe('*** ***');
  });

  test('has no marked or named credentials, and its replay says so', async () => {
    const input = {
      user: 'ann',
      word: 'zq7-long-enough',
      codes: ['zq7-a'],
      options: { apiKey: 'zq7-b', n: 1 },
    };
    const { id } = await call('login', { input, context: { token: 'zq7-context', tenant: 'acme' } });
    const entry = await entryOf(id);
    const gone = '[redacted]';
    expect(JSON.parse(entry.arguments)).toEqual({
      user: 'ann',
      word: gone,
      codes: [gone],
      options: { apiKey: gone, n: 1 },
    });
    expect(entry.context).toEqual({ token: gone, tenant: 'acme' });
    const { verdict, reason } = await replayOf('login', id);
    expect([verdict, reason]).toEqual([
      'skipped',
      expect.stringMatching(/redacted.*\/arguments\/word.*\/context\/token/),
    ]);
  });

  test.each([
    ['invalid', '{"user": "ann", "word": "zq7-short"}'],
    ['cut off', '{"user": "ann", "word": "zq7-cut'],
    ['repaired', "Here: {user: 'ann', word: 'zq7-long-enough',}"],
    ['repeated', '{"user": "ann", "word": "zq7-one", "word": "zq7-two"}'],
    ['wrapped', '{"user": "ann", "input": {"Word": "zq7-wrapped"}}'],
    ['nested as text', '{"user": "ann", "options": "{\\"password\\": \\"zq7-nested\\"}"}'],
  ])('has none when its arguments are %s', async (_name, input) => {
    const entry = await entryOf((await call('login', { input })).id);
    expect(entry.arguments).toMatch(/ann.*\[redacted\]/);
    expect(JSON.stringify(entry)).not.toContain('zq7');
  });

  test('tells credentials from names that resemble them', async () => {
    const credentials = [
      'PASSWORD',
      'db_passwd',
      'client-secret',
      'accessToken',
      'X-Api-Key',
      'Authorization',
      'cardPin',
      'otp',
      '密码',
    ];
    const ordinary = [
      'max_tokens',
      'page_token',
      'key',
      'author',
      'spin',
      'secretary',
      'token_count',
      'sort_key',
    ];
    const input = Object.fromEntries([
      ...credentials.map((name) => [name, 'zq7-x']),
      ...ordinary.map((name) => [name, 'plain']),
    ]);
    const { redacted } = await entryOf((await call('fails', { input })).id);
    expect(redacted).toEqual(credentials.map((name) => `/arguments/${name}`));
  });

  test('has none when they are too many to mask, or deep inside strings', async () => {
    const tokens = Array.from({ length: 100 }, (_, index) => ({ token: `zq7-${index}` }));
    const deep = [1, 2, 3, 4, 5].reduce((inner) => JSON.stringify({ inner }), '{"password": "zq7-deep"}');
    for (const input of [{ user: 1, tokens, rows: Array(2000).fill('row') }, { options: { deep } }]) {
      const entry = await entryOf((await call('login', { input })).id);
      expect(entry.arguments).toContain('[redacted]');
      expect(entry.arguments).not.toContain('zq7');
    }
  });

  test('without credentials keeps its exact text', async () => {
    const input = '{ "price": 1.10, "note": "[1, 2" }';
    expect(await entryOf((await call('fails', { input })).id)).toMatchObject({ arguments: input });
  });

  test('has none as a review', async () => {
    model.script('{"echo": "zq7-long-enough", "token": "zq7-invented"}');
    await call('prompt', { input: { user: 'ann', word: 'zq7-long-enough' } });
    expect((await s.admin('GET', '/v1/reviews')).body.reviews).toMatchObject([
      { input: { user: 'ann', word: '[redacted]' }, answer: '{"echo":"***","token":"[redacted]"}' },
    ]);
  });

  test.skipIf(!inject('canConfine'))('has none as a shadow sample', async () => {
    await s.admin('PUT', '/v1/skills/session/release', {
      stable: '1.0.0',
      shadow: { version: '2.0.0', percent: 100 },
    });
    await call('session', { input: { user: 'ann', password: 'zq7-shadow' }, secrets });
    const samples = async () => {
      const { differences } = (await s.admin('GET', '/v1/skills/session/shadow')).body;
      return differences.map(({ field, samples: [{ input, candidate }] }: any) => [field, input, candidate]);
    };
    const input = '{"user":"ann","password":"[redacted]"}';
    await expect.poll(samples, { timeout: 20_000 }).toEqual([
      ['/token', input, '[redacted]'],
      ['/note', input, '2 *** ***'],
    ]);
  });

  test('nothing that the tests above sent is in the export, the log or the database', async () => {
    const { stdout } = await runCli(['export', '--url', s.url]);
    expect(stdout).toContain('[redacted]');
    const database = storedText();
    expect(database).toContain('[redacted]');
    for (const text of [stdout, JSON.stringify(s.logs), database])
      expect(text.match(/zq7-.{0,80}/g)).toBeNull();
  });
});
