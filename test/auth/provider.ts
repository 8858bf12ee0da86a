import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { parseSetCookie } from 'cookie';
import { SignJWT } from 'jose';
import Provider from 'oidc-provider';
import { listenOnLoopback } from '../support/loopback.ts';

const USERS: Record<string, object> = {
  olga: { email: 'olga@example.com', groups: ['ops', 'support'] },
  sam: { email: 'sam@example.com', groups: ['support'] },
  nobody: { groups: ['sales'] },
};

/** A real OpenID provider on loopback. Whoever `user` names logs in and consents at once. */
export async function startProvider(clients: object[] = []) {
  let provider: any;
  let key: any;
  let kid = '';
  const server = createServer(async (request, response) => {
    if (state.isDown) return void response.writeHead(503).end();
    if (!request.url!.startsWith('/interaction/')) return provider.callback()(request, response);
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId: state.user, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grant.addResourceScope(params.resource, 'skills');
    const result = { login: { accountId: state.user }, consent: { grantId: await grant.save() } };
    await provider.interactionFinished(request, response, result);
  });
  const issuer = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  const state = {
    issuer,
    user: 'sam',
    isDown: false,
    /** Replaces the signing key, and withdraws the old one. */
    rotate() {
      key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey;
      kid = randomUUID();
      provider = new Provider(issuer, {
        clients,
        jwks: { keys: [{ ...key.export({ format: 'jwk' }), kid }] },
        cookies: { keys: ['test'] },
        scopes: ['openid', 'offline_access', 'skills'],
        ttl: { Interaction: 600, Session: 600, Grant: 600, AccessToken: 600, IdToken: 600 },
        findAccount: (_: unknown, sub: string) => ({ accountId: sub, claims: () => ({ sub }) }),
        extraTokenClaims: (_: unknown, token: any) => USERS[token.accountId],
        features: {
          devInteractions: { enabled: false },
          registration: { enabled: true },
          resourceIndicators: {
            getResourceServerInfo: (_: unknown, audience: string) => ({
              scope: 'skills',
              audience,
              accessTokenFormat: 'jwt',
            }),
          },
        },
      });
    },
    /** A token with any claims, under the provider's current key unless another is given. */
    sign: (claims: object, signingKey = key) =>
      new SignJWT({ iss: issuer, exp: Math.floor(Date.now() / 1000) + 600, ...claims })
        .setProtectedHeader({ alg: 'RS256', kid })
        .sign(signingKey),
    close: () => void server.close().closeAllConnections(),
  };
  state.rotate();
  return state;
}

/** Keeps cookies and follows redirects, as a browser does. */
export class CookieJar {
  readonly cookies = new Map<string, string>();

  get header() {
    return { cookie: [...this.cookies].map(([name, value]) => `${name}=${value}`).join('; ') };
  }

  async fetch(url: string | URL, init: RequestInit = {}) {
    const response = await fetch(url, {
      ...init,
      redirect: 'manual',
      headers: { ...this.header, ...init.headers },
    });
    for (const line of response.headers.getSetCookie()) {
      const { name, value } = parseSetCookie(line, { decode: String });
      if (value) this.cookies.set(name, value);
      else this.cookies.delete(name);
    }
    return response;
  }

  /** Returns the first address whose path matches, without requesting it. */
  async follow(start: string | URL, until: RegExp): Promise<URL> {
    const url = new URL(start);
    if (until.test(url.pathname)) return url;
    const response = await this.fetch(url);
    const location = response.headers.get('location');
    if (!location) throw new Error(`${url} answered ${response.status}: ${await response.text()}`);
    return this.follow(new URL(location, url), until);
  }
}
