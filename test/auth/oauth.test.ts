import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { Client as ClientV1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as HttpV1 } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { SignJWT } from 'jose';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { codeSkill, tempFolder } from '../support/files.ts';
import { reservePort } from '../support/loopback.ts';
import { bearer, startService, type TestService } from '../support/service.ts';
import { CookieJar, startProvider } from './provider.ts';

const POLICY = `oauth:
  - {claim: groups, value: ops, role: admin}
  - {claim: groups, value: support, agent: support_bot}
  - {claim: groups, value: lost, agent: missing_bot}
  - {claim: realm_access.roles, value: audit, role: viewer}
  - {claim: "https://example.com/team", value: 7, role: approver}
  - {claim: scope, value: call, role: api}
  - {claim: email, value: boss@example.com, role: admin}
`;
const skills = {
  ...codeSkill(
    'whoami',
    `const seen = [];
     export const run = (input, ctx) => {
       seen.push(ctx.context.user?.sub);
       return { context: ctx.context, seen: [...new Set(seen)], all: JSON.stringify([ctx.secrets, process.env]) };
     };`,
  ),
  ...codeSkill('other', 'export const run = () => 1;'),
};

const policy = join(tempFolder(), 'policy.yaml');
let provider: Awaited<ReturnType<typeof startProvider>>;
let s: TestService;
beforeAll(async () => {
  const port = await reservePort();
  const redirect_uris = [`http://127.0.0.1:${port}/auth/callback`];
  provider = await startProvider([{ client_id: 'console', client_secret: 'shh', redirect_uris }]);
  writeFileSync(policy, POLICY);
  const env = {
    SKILLHOST_OAUTH_ISSUER: provider.issuer,
    SKILLHOST_OAUTH_SCOPES: 'skills',
    SKILLHOST_OAUTH_CLIENT_ID: 'console',
    SKILLHOST_OAUTH_CLIENT_SECRET: 'shh',
  };
  s = await startService({ skills, env, settings: { policy, port } });
  await s.admin('PUT', '/v1/agents/support_bot', { skills: { whoami: 'latest' } });
});
afterAll(async () => (await s.close(), provider.close()));

const tokenOf = async (claims: object = {}) =>
  bearer(await provider.sign({ aud: s.url, sub: 'sam', groups: ['support'], ...claims }));
const get = (path: string, headers?: Record<string, string>) => s.request('GET', path, undefined, headers);

test.each([
  ['2', Client, StreamableHTTPClientTransport],
  ['1', ClientV1, HttpV1],
] as any[])(
  'version %s of the official MCP client registers, signs in and calls a tool',
  async (_, Mcp, Transport) => {
    provider.user = 'sam';
    const saved: any = {};
    const redirectUrl = 'http://127.0.0.1/client';
    const authProvider = {
      redirectUrl,
      clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: 'none' },
      clientInformation: () => saved.client,
      saveClientInformation: (client: unknown) => void (saved.client = client),
      tokens: () => saved.tokens,
      saveTokens: (tokens: unknown) => void (saved.tokens = tokens),
      codeVerifier: () => saved.verifier,
      saveCodeVerifier: (verifier: string) => void (saved.verifier = verifier),
      discoveryState: () => saved.discovery,
      saveDiscoveryState: (state: unknown) => void (saved.discovery = state),
      redirectToAuthorization: async (url: URL) =>
        void (saved.callback = await new CookieJar().follow(url, /^\/client$/)),
    };
    const transport = () => new Transport(new URL(`${s.url}/mcp`), { authProvider });
    const first = transport();
    await expect(new Mcp({ name: 'test', version: '1' }).connect(first)).rejects.toThrow(/Unauthorized/);
    const { searchParams } = saved.callback;
    await first.finishAuth(Mcp === Client ? searchParams : searchParams.get('code'));

    const client = new Mcp({ name: 'test', version: '1' });
    await client.connect(transport());
    onTestFinished(() => client.close());
    expect((await client.listTools()).tools.map(({ name }: any) => name)).toEqual(['whoami']);
    const _meta = { context: { user: { sub: 'olga' }, locale: 'de' } };
    const result = await client.callTool({ name: 'whoami', arguments: {}, _meta });
    expect(result.structuredContent.context).toEqual({
      user: { sub: 'sam', email: 'sam@example.com' },
      locale: 'de',
    });
    expect(JSON.stringify([result, s.logs])).not.toContain(saved.tokens.access_token.split('.')[2]);
    expect((await get('/v1/skills', bearer(saved.tokens.access_token))).status).toBe(200);
  },
);

test.each(['', '/mcp'])('a request with no token is led to the metadata of "%s"', async (path) => {
  const { status, headers } = await s.request('POST', path || '/v1/route', {});
  const url = `${s.url}/.well-known/oauth-protected-resource${path}`;
  expect([status, headers.get('www-authenticate')]).toEqual([
    401,
    `Bearer resource_metadata="${url}", scope="skills"`,
  ]);
  expect(await (await fetch(url)).json()).toMatchObject({
    resource: s.url + path,
    authorization_servers: [provider.issuer],
    scopes_supported: ['skills'],
  });
});

const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
const withHeader = (alg: string) => async () => {
  const [, payload, signature] = (await tokenOf()).authorization.split('.');
  return bearer([Buffer.from(JSON.stringify({ alg })).toString('base64url'), payload, signature].join('.'));
};
test.each<[string, () => Promise<Record<string, string>>]>([
  ['another audience', () => tokenOf({ aud: 'https://other.example' })],
  ['no audience', () => tokenOf({ aud: undefined })],
  ['another issuer', () => tokenOf({ iss: 'https://other.example' })],
  ['an expiry in the past', () => tokenOf({ exp: Date.now() / 1000 - 60 })],
  ['no expiry', () => tokenOf({ exp: undefined })],
  ['a start in the future', () => tokenOf({ nbf: Date.now() / 1000 + 600 })],
  ['no subject', () => tokenOf({ sub: undefined })],
  ['an empty subject', () => tokenOf({ sub: '' })],
  ['a binding to a key', () => tokenOf({ cnf: { jkt: 'x' } })],
  ["a stranger's signature", async () => bearer(await provider.sign({ aud: s.url, sub: 'sam' }, privateKey))],
  ['the algorithm none', withHeader('none')],
  [
    'a shared secret',
    async () => bearer(await new SignJWT({}).setProtectedHeader({ alg: 'HS256' }).sign(Buffer.alloc(32))),
  ],
  ['no structure', async () => bearer('a.b.c')],
])('a token with %s gets 401', async (_, headers) => {
  const response = await get('/v1/skills', await headers());
  expect(response.status).toBe(401);
  expect(response.headers.get('www-authenticate')).toMatch(/resource_metadata=.*error="invalid_token"/);
});

test.each([
  [{ groups: ['support', 'ops'] }, 'admin'],
  [{ groups: 'support' }, 'agent'],
  [{ realm_access: { roles: ['audit'] } }, 'viewer'],
  [{ 'https://example.com/team': 7 }, 'approver'],
  [{ scope: 'openid call' }, 'api'],
  [{ email: 'boss@example.com' }, 'admin'],
  [{ email: 'boss@example.com', email_verified: false }, 403],
  [{ groups: 'dev ops' }, 403],
  [{ groups: ['lost'] }, 403],
  [{}, 403],
])('the claims %j give %s', async (claims, expected) => {
  const token = await tokenOf({ groups: undefined, ...claims });
  const { status } = await get('/v1/skills', token);
  expect(status === 200 ? (await get('/v1/session', token)).body.caller.role : status).toBe(expected);
});

test('each user has their own workers, jobs and idempotency keys, and cannot overrule context.user', async () => {
  const [ann, bob] = [await tokenOf({ sub: 'ann' }), await tokenOf({ sub: 'bob' })];
  const forged = { 'x-skill-context': '{"user": {"sub": "olga", "email": "olga@example.com"}}' };
  const call = (token: object, headers = {}) =>
    s.request(
      'POST',
      '/v1/skills/whoami/invoke',
      { context: { user: 'olga' } },
      { ...token, ...forged, ...headers },
    );
  for (const [sub, token] of Object.entries({ ann, bob })) {
    const { data } = (await call(token, { 'idempotency-key': 'same' })).body;
    expect([data.context, data.seen]).toEqual([{ user: { sub } }, [sub]]);
  }
  const job = `/v1/invocations/${(await call(ann, { prefer: 'respond-async' })).body.id}?wait=20`;
  expect((await get(job, ann)).body.data.context).toEqual({ user: { sub: 'ann' } });
  expect((await get(job, bob)).status).toBe(404);
  expect((await s.invoke('other', {}, ann)).error.code).toBe('SKILL_NOT_FOUND');
});

test('the audit log names the user', async () => {
  await s.request(
    'POST',
    '/v1/reload',
    {},
    await tokenOf({ sub: 'olga', email: 'olga@example.com', groups: ['ops'] }),
  );
  const [entry] = (await s.admin('GET', '/v1/audit')).body.entries;
  expect(entry).toMatchObject({ action: 'reload', who: 'user:olga', email: 'olga@example.com' });
});

describe('signing in to the console', () => {
  const whoIs = async (browser: CookieJar) => (await get('/v1/session', browser.header)).body;
  async function signIn(user: string, returnTo = '') {
    provider.user = user;
    const browser = new CookieJar();
    const start = `${s.url}/auth/oauth?return_to=${encodeURIComponent(returnTo)}`;
    return { browser, end: (await browser.follow(start, /^\/console/)).href.replace(s.url, '') };
  }

  test('it returns to the page, and the session ends when the policy no longer admits the user', async () => {
    const { browser, end } = await signIn('olga', '/console/approvals/1?a=b');
    expect(end).toBe('/console/approvals/1?a=b');
    expect(await whoIs(browser)).toMatchObject({ oauth: true, caller: { who: 'user:olga', role: 'admin' } });
    onTestFinished(async () => void (writeFileSync(policy, POLICY), await s.admin('POST', '/v1/reload')));
    writeFileSync(policy, 'oauth: []');
    await s.admin('POST', '/v1/reload');
    expect((await whoIs(browser)).signed_in).toBe(false);
  });

  test.each(['https://other.example/', '//other.example', '/console/../auth/link?token=x'])(
    'it does not return to %s',
    async (returnTo) => expect((await signIn('olga', returnTo)).end).toBe('/console'),
  );

  test('a user whom no rule matches is told so', async () => {
    const { browser, end } = await signIn('nobody');
    expect([end, (await whoIs(browser)).signed_in]).toEqual(['/console?sign_in_error=not_allowed', false]);
  });

  test("another browser's callback signs nobody in", async () => {
    provider.user = 'olga';
    const callback = await new CookieJar().follow(`${s.url}/auth/oauth`, /callback$/);
    const [fresh, midway] = [new CookieJar(), new CookieJar()];
    await midway.fetch(`${s.url}/auth/oauth`);
    for (const browser of [fresh, midway])
      expect((await browser.follow(callback, /^\/console/)).search).toBe('?sign_in_error=oauth_failed');
  });

  test('a session made from a token expires with it, and a token cannot make a link', async () => {
    const exp = Math.floor(Date.now() / 1000) + 100;
    const token = await tokenOf({ exp });
    expect((await s.request('POST', '/v1/session', {}, token)).body.expires_at).toBe(
      new Date(exp * 1000).toISOString(),
    );
    expect((await s.request('POST', '/v1/sign-in-links', {}, token)).status).toBe(403);
  });
});

test('a new signing key works at once, and the withdrawn one then stops working', async () => {
  const old = await tokenOf({ sub: 'unseen' });
  provider.rotate();
  expect((await get('/v1/skills', await tokenOf())).status).toBe(200);
  expect((await get('/v1/skills', old)).status).toBe(401);
});

test('while the provider is down, the service starts, keys work and tokens get 503', async () => {
  provider.isDown = true;
  const env = { SKILLHOST_OAUTH_ISSUER: provider.issuer, SKILLHOST_OAUTH_AUDIENCE: 'api://skills' };
  const other = await startService({ env, settings: { policy, publicUrl: 'https://example.com/ai' } });
  onTestFinished(() => other.close());
  const status = async (aud: string) =>
    (await other.request('GET', '/v1/audit', undefined, await tokenOf({ aud, groups: ['ops'] }))).status;
  expect([await status('api://skills'), (await other.admin('GET', '/v1/audit')).status]).toEqual([503, 200]);
  provider.isDown = false;
  expect([await status('api://skills'), await status('https://example.com/ai')]).toEqual([200, 401]);
  const { body } = await other.request('GET', '/.well-known/oauth-protected-resource/ai/mcp');
  expect(body.resource).toBe('https://example.com/ai/mcp');
});

test.each(['{claim: a, value: b}', '{claim: a, value: b, role: admin, agent: c}', '{claim: a, role: admin}'])(
  'the rule %s is refused',
  async (rule) => {
    const file = join(tempFolder(), 'policy.yaml');
    writeFileSync(file, `oauth: [${rule}]`);
    await expect(startService({ settings: { policy: file } })).rejects.toThrow('either role or agent');
  },
);

test('an issuer must use HTTPS', async () => {
  const env = { SKILLHOST_OAUTH_ISSUER: 'http://login.example' };
  await expect(startService({ env })).rejects.toThrow('must be an https:// URL');
});
