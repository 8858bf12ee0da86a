import type { Caller } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { isLoopback } from '../sandbox/confine/hosts.ts';
import type { Claims, IdentityProvider } from './identity-provider.ts';
import type { IssuedKeys } from './issued-keys.ts';
import type { Policy } from './policy.ts';

export interface OAuthSettings {
  issuer: string;
  audience?: string;
  /** Separated by spaces. Clients are told to ask for them. */
  scopes?: string;
  /** The client that signs people in to the console. */
  clientId?: string;
}

interface OAuthOptions {
  settings: OAuthSettings;
  env: NodeJS.ProcessEnv;
  policy: Pick<Policy, 'oauthRules'>;
  issuedKeys: IssuedKeys;
  /** The service's own addresses. They never come from a request, which could then choose its audience. */
  ownUrls: () => string[];
}

/** The OAuth resource server: it turns an access token into a caller, by the policy's rules. */
export class OAuth {
  readonly settings: OAuthSettings;
  readonly #options: OAuthOptions;
  #provider: Promise<IdentityProvider> | undefined;

  constructor(options: OAuthOptions) {
    this.settings = options.settings;
    this.#options = options;
  }

  /** Loaded on first use, so that the service starts, and keys work, while the provider is down. */
  provider(): Promise<IdentityProvider> {
    if (this.#provider) return this.#provider;
    const { settings, env, ownUrls } = this.#options;
    const audiences = settings.audience
      ? [settings.audience]
      : ownUrls().flatMap((url) => [url, `${url}/`, `${url}/mcp`]);
    return (this.#provider = import('./identity-provider.ts')
      .then(({ IdentityProvider }) => IdentityProvider.discover({ ...settings, audiences, env }))
      .catch((error: unknown) => {
        this.#provider = undefined;
        throw error;
      }));
  }

  /** False for a session's claims if the service has since changed to another provider. */
  issued({ iss }: Claims): boolean {
    return new URL(iss).href === new URL(this.settings.issuer).href;
  }

  /** Applies the current rules, so a reload affects tokens and sessions that already exist. */
  callerFor(claims: Claims): Caller {
    const { policy, issuedKeys } = this.#options;
    // At some providers, anybody can claim any address.
    const isUnverified = claims.email_verified === false || claims.email_verified === 'false';
    const email = typeof claims.email === 'string' && !isUnverified ? claims.email : undefined;
    const trusted = { ...claims, email: email ?? null };
    const rule = policy.oauthRules.find(({ claim, value }) => valuesOf(trusted, claim).includes(value));
    if (!rule) throw new Failure('PERMISSION_DENIED', 'No oauth rule of the policy file matches this token.');
    const rights = 'role' in rule ? { role: rule.role } : issuedKeys.agentNamed(rule.agent);
    if (!rights)
      throw new Failure('PERMISSION_DENIED', "This token's rule names an agent that does not exist.");
    // Owners are joined with other values into map keys, so they must not contain separators.
    const owner = `user:${claims.sub.replace(/[\s\p{Cc}%]/gu, encodeURIComponent)}`;
    return { ...rights, owner, user: { sub: claims.sub, ...(email && { email }) } };
  }
}

/** Returns `undefined` if OAuth is off. Throws if a variable is invalid. */
export function readOAuthSettings(env: NodeJS.ProcessEnv): OAuthSettings | undefined {
  const read = (name: string): string | undefined => env[`SKILLHOST_OAUTH_${name}`]?.trim() || undefined;
  const issuer = read('ISSUER');
  if (!issuer) return undefined;
  const url = URL.canParse(issuer) ? new URL(issuer) : undefined;
  if (url?.protocol !== 'https:' && !(url?.protocol === 'http:' && isLoopback(url.hostname)))
    throw new Error('SKILLHOST_OAUTH_ISSUER must be an https:// URL, or an http:// URL on loopback.');
  const scopes = read('SCOPES')?.replace(/[\s,]+/g, ' ');
  if (scopes && /[^ -~]|["\\]/.test(scopes))
    throw new Error('SKILLHOST_OAUTH_SCOPES must be scope names, separated by spaces.');
  return { issuer, audience: read('AUDIENCE'), scopes, clientId: read('CLIENT_ID') };
}

/** Returns the bearer token if it has the form of a signed JWT. */
export function accessTokenIn(authorization: string): string | undefined {
  return /^Bearer +([\w-]+\.[\w-]+\.[\w-]+)$/i.exec(authorization)?.[1];
}

/** A claim's name may contain dots, as a URL does, or be a path such as `realm_access.roles`. */
function valuesOf(claims: JsonObject, name: string): string[] {
  const step = (parent: Json | undefined, key: string): Json | undefined =>
    isJsonObject(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined;
  const found = step(claims, name) ?? name.split('.').reduce(step, claims);
  if (typeof found === 'string' && (name === 'scope' || name === 'scp')) return found.split(' ');
  const values: (Json | undefined)[] = Array.isArray(found) ? found : [found];
  return values.flatMap((value) => (value === undefined || typeof value === 'object' ? [] : String(value)));
}
