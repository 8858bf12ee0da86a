import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { createRemoteJWKSet, errors, jwtVerify, type JWTVerifyGetKey } from 'jose';
import { LRUCache } from 'lru-cache';
import * as oauth from 'oauth4webapi';
import { Failure, messageOf } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import { AUTH_LIMITS } from './limits.ts';

/** The claims of a verified access token. */
export type Claims = JsonObject & { iss: string; sub: string; exp: number };

export interface ProviderSettings {
  issuer: string;
  audiences: string[];
  scopes?: string;
  clientId?: string;
  /** Read on each use, because a reload can change the client's secret. */
  env: NodeJS.ProcessEnv;
}

/** What the browser keeps between the two halves of an authorization code flow. */
export interface PendingSignIn {
  state: string;
  verifier: string;
}

/** The client of the authorization server: its metadata, its signing keys and its authorization code flow. */
export class IdentityProvider {
  readonly #settings: ProviderSettings;
  readonly #metadata: oauth.AuthorizationServer;
  readonly #signingKeys: ReturnType<typeof createRemoteJWKSet>;
  /** By the token's hash. Checking a signature costs more than the rest of a call. */
  readonly #verified = new LRUCache<string, Claims>({ max: AUTH_LIMITS.verifiedTokens.max });

  /** Tries OpenID Connect discovery, and then RFC 8414. */
  static async discover(settings: ProviderSettings): Promise<IdentityProvider> {
    const issuer = new URL(settings.issuer);
    const fetchMetadata = async (algorithm: 'oidc' | 'oauth2'): Promise<oauth.AuthorizationServer> =>
      oauth.processDiscoveryResponse(
        issuer,
        await oauth.discoveryRequest(issuer, { algorithm, ...requestOptions(settings) }),
      );
    try {
      const metadata = await fetchMetadata('oidc').catch((error: unknown) =>
        fetchMetadata('oauth2').catch(() => Promise.reject(error as Error)),
      );
      return new IdentityProvider(settings, metadata);
    } catch (error) {
      throw providerUnavailable(error);
    }
  }

  private constructor(settings: ProviderSettings, metadata: oauth.AuthorizationServer) {
    if (!metadata.jwks_uri) throw new Error('its metadata has no jwks_uri');
    this.#settings = settings;
    this.#metadata = metadata;
    this.#signingKeys = createRemoteJWKSet(new URL(metadata.jwks_uri), {
      timeoutDuration: AUTH_LIMITS.providerTimeoutMs,
      cacheMaxAge: AUTH_LIMITS.signingKeysMs,
      cooldownDuration: AUTH_LIMITS.signingKeysCooldownMs,
    });
  }

  /** Throws `UNAUTHORIZED` for a bad token, and `UNAVAILABLE` if the signing keys cannot be fetched. */
  async verify(token: string): Promise<Claims> {
    const tokenHash = hash('sha256', token);
    const known = this.#verified.get(tokenHash);
    if (known) return known;
    const { payload: claims } = await jwtVerify<Claims>(token, this.#findKey, {
      issuer: this.#metadata.issuer,
      audience: this.#settings.audiences,
      requiredClaims: ['exp', 'sub'],
      clockTolerance: AUTH_LIMITS.clockToleranceSeconds,
    }).catch((error: unknown) => {
      throw error instanceof Failure ? error : invalidToken(messageOf(error));
    });
    if (typeof claims.sub !== 'string' || !claims.sub || claims.sub.length > AUTH_LIMITS.subjectLength)
      throw invalidToken(`"sub" must have 1 to ${AUTH_LIMITS.subjectLength} characters`);
    // Such a token is only valid with a proof of possession, which this service does not check.
    if (claims.cnf !== undefined) throw invalidToken('it is not a bearer token');
    const ttl = Math.min(AUTH_LIMITS.verifiedTokens.ttlMs, Math.floor(claims.exp * 1000 - Date.now()));
    if (ttl > 0) this.#verified.set(tokenHash, claims, { ttl });
    return claims;
  }

  /** Starts an authorization code flow with PKCE. */
  async beginSignIn(redirectUri: string): Promise<PendingSignIn & { url: string }> {
    const [state, verifier] = [oauth.generateRandomState(), oauth.generateRandomCodeVerifier()];
    const url = new URL(this.#metadata.authorization_endpoint ?? '');
    const parameters = {
      response_type: 'code',
      client_id: this.#client.client_id,
      redirect_uri: redirectUri,
      scope: this.#settings.scopes ?? 'openid email',
      state,
      code_challenge: await oauth.calculatePKCECodeChallenge(verifier),
      code_challenge_method: 'S256',
      ...this.#resource,
    };
    for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
    return { url: url.href, state, verifier };
  }

  /** Exchanges the code for an access token, and returns its claims. The token itself is not kept. */
  async finishSignIn(redirectUri: string, query: URLSearchParams, pending: PendingSignIn): Promise<Claims> {
    const [server, client] = [this.#metadata, this.#client];
    const secret = this.#settings.env.SKILLHOST_OAUTH_CLIENT_SECRET;
    const response = await oauth.authorizationCodeGrantRequest(
      server,
      client,
      secret ? oauth.ClientSecretBasic(secret) : oauth.None(),
      oauth.validateAuthResponse(server, client, query, pending.state),
      redirectUri,
      pending.verifier,
      { additionalParameters: this.#resource, ...requestOptions(this.#settings) },
    );
    return this.verify((await oauth.processAuthorizationCodeResponse(server, client, response)).access_token);
  }

  get #client(): oauth.Client {
    return { client_id: this.#settings.clientId ?? '' };
  }

  /** The resource indicator of RFC 8707, which must be a URI. */
  get #resource(): Record<string, string> {
    const [audience = ''] = this.#settings.audiences;
    return URL.canParse(audience) ? { resource: audience } : {};
  }

  readonly #findKey: JWTVerifyGetKey = async (header, token) => {
    const wasCoolingDown = this.#signingKeys.coolingDown;
    try {
      return await this.#signingKeys(header, token).catch(async (error: unknown) => {
        if (!(error instanceof errors.JWKSNoMatchingKey && wasCoolingDown)) throw error;
        // The key may have been added just after the last fetch, so wait for the next one.
        await sleep(AUTH_LIMITS.signingKeysCooldownMs + 10);
        return this.#signingKeys(header, token);
      });
    } catch (error) {
      const causedByToken = [
        errors.JWKSNoMatchingKey,
        errors.JWKSMultipleMatchingKeys,
        errors.JOSENotSupported,
      ];
      throw causedByToken.some((type) => error instanceof type) ? error : providerUnavailable(error);
    }
  };
}

function requestOptions({ issuer }: ProviderSettings): oauth.HttpRequestOptions<string, unknown> {
  return {
    signal: AbortSignal.timeout(AUTH_LIMITS.providerTimeoutMs),
    // The settings allow plain HTTP only on loopback.
    [oauth.allowInsecureRequests]: new URL(issuer).protocol === 'http:',
  };
}

function invalidToken(reason: string): Failure {
  return new Failure('UNAUTHORIZED', `The access token is not valid: ${reason}.`);
}

/** Not a 401, which would make clients discard a token that may be good. */
function providerUnavailable(error: unknown): Failure {
  return new Failure('UNAVAILABLE', "The identity provider's signing keys cannot be fetched.", {
    action: 'retry_later',
    detail: `SKILLHOST_OAUTH_ISSUER: ${messageOf(error)}`,
  });
}
