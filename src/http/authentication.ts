import type { FastifyContextConfig, FastifyReply, FastifyRequest } from 'fastify';
import { Counter } from 'prom-client';
import { type Access, authorize } from '../auth/access.ts';
import { isCrossOrigin, isForwarded, keyHashIn, type Keys } from '../auth/keys.ts';
import { accessTokenIn, type OAuth } from '../auth/oauth.ts';
import type { RateLimiter } from '../auth/rate-limit.ts';
import type { Sessions, SignedIn } from '../auth/sessions.ts';
import { type Caller, LOCAL_CALLER } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { Cookie, requireSameOrigin, serviceUrl } from './browser.ts';
import { HTTP_LIMITS } from './limits.ts';
import type { App } from './request.ts';

export interface AccessRules {
  keys: Keys;
  sessions: Sessions;
  oauth?: OAuth;
  /** True if the service listens only on loopback, with no proxy and no OAuth. */
  local: boolean;
  isFromWorker: Sandbox['isFromWorker'];
  /** The public URL, or ''. */
  baseUrl: string;
  rateLimit?: RateLimiter;
}

export const SESSION_COOKIE: Cookie = new Cookie('skillhost_session', 'strict');
export const METADATA_PATH = '/.well-known/oauth-protected-resource';

/** Authenticates and authorizes each request before its body is read. */
export function useAuthentication(app: App, rules: AccessRules, telemetry: Telemetry): void {
  const logRefusal = createRefusalLog(telemetry);
  app.decorateRequest('caller', null as unknown as Caller);
  app.decorateRequest('actor', {
    getter() {
      return { who: this.caller.owner, email: this.caller.user?.email, from: this.ip };
    },
  });

  /** Returns the error that refuses the request, if there is one. */
  function admit(
    request: FastifyRequest,
    reply: FastifyReply,
    config: FastifyContextConfig,
    found?: Caller | Failure,
  ): Failure | undefined {
    const { headers, method, is404 } = request;
    const { access = 'admin', readOnly = method === 'GET' || method === 'HEAD' } = config;
    const caller = found instanceof Failure ? undefined : found;
    if (is404 || access === 'public') {
      // Some public routes show whether a key is valid.
      if (headers.authorization && !caller) logRefusal(request, found);
      if (caller) request.caller = caller;
      return undefined;
    }
    try {
      if (found instanceof Failure) throw found;
      if (!caller && !headers.authorization && allowsKeyless(rules, request, access))
        throw new Failure(
          'PERMISSION_DENIED',
          'A request with a non-local Host or Origin header requires a key.',
        );
      request.caller = authorize(caller, access, readOnly);
      if (access === 'caller') rules.rateLimit?.take(request.caller.owner);
      return undefined;
    } catch (error) {
      const failure = Failure.from(error);
      if (headers.authorization && /^(UNAUTHORIZED|PERMISSION_DENIED)$/.test(failure.code))
        logRefusal(request, found);
      if (failure.code === 'UNAUTHORIZED' && rules.oauth)
        reply.header('www-authenticate', challenge(request, rules.baseUrl, rules.oauth));
      return failure;
    }
  }

  app.addHook('onRequest', (request, reply, done) => {
    const { config } = request.routeOptions;
    const found = identify(rules, request, config);
    // A key, or no credential, needs no promise.
    if (!(found instanceof Promise)) return done(admit(request, reply, config, found));
    void found
      .catch((error: unknown) => Failure.from(error))
      .then((result) => done(admit(request, reply, config, result)));
  });
}

/** Resolves the request's `Authorization` header, and nothing else. Throws if it has a bad access token. */
export async function signInWithHeader(
  { keys, oauth }: AccessRules,
  { headers: { authorization = '' } }: FastifyRequest,
): Promise<SignedIn | undefined> {
  const [caller, keyHash] = [keys.identify(authorization), keyHashIn(authorization)];
  if (caller && keyHash) return { caller, credential: { keyHash } };
  const token = accessTokenIn(authorization);
  if (!oauth || !token) return undefined;
  const claims = await (await oauth.provider()).verify(token);
  return { caller: oauth.callerFor(claims), credential: { claims }, expiresAt: claims.exp * 1000 };
}

/** Resolves the request's session cookie. Throws if another site made the browser send it. */
export async function findSession(
  rules: AccessRules,
  request: FastifyRequest,
): Promise<SignedIn | undefined> {
  const token = SESSION_COOKIE.read(request, rules.baseUrl);
  const session = token ? await rules.sessions.find(token) : undefined;
  if (session) requireSameOrigin(request, rules.baseUrl);
  return session;
}

/** Tries the `Authorization` header or, without one, the session cookie and then keyless access. */
function identify(
  rules: AccessRules,
  request: FastifyRequest,
  { access = 'admin', personalized }: FastifyContextConfig,
): Caller | undefined | Promise<Caller | undefined> {
  const { authorization, cookie } = request.headers;
  if (authorization) {
    const caller = rules.keys.identify(authorization);
    return caller || !rules.oauth ? caller : signInWithHeader(rules, request).then((found) => found?.caller);
  }
  const isLocal = allowsKeyless(rules, request, access) && !isCrossOrigin(request.headers);
  const keyless = () => (isLocal ? localCaller(rules, request) : undefined);
  // A session is a database query, which static files and health checks must not wait for.
  if (!cookie || request.is404 || (access === 'public' && !personalized)) return keyless();
  return findSession(rules, request).then((session) => session?.caller ?? keyless());
}

/** A skill with sockets can reach this port, but must not get the rights of a local user. */
function localCaller({ isFromWorker }: AccessRules, { socket }: FastifyRequest): Caller | Promise<Caller> {
  const verdict = isFromWorker(socket);
  if (!verdict) return LOCAL_CALLER;
  return verdict.then((isSkill) => {
    if (isSkill)
      throw new Failure('UNAUTHORIZED', 'A request from a skill needs a key. Use ctx.invoke instead.');
    return LOCAL_CALLER;
  });
}

function allowsKeyless({ local, keys }: AccessRules, { headers }: FastifyRequest, access: Access): boolean {
  return local && keys.openWithoutKey(access) && !isForwarded(headers);
}

/** Tells an OAuth client where to get a token (RFC 9728), and whether the one that it sent was bad (RFC 6750). */
function challenge(request: FastifyRequest, baseUrl: string, { settings: { scopes } }: OAuth): string {
  const resource = request.routeOptions.url === '/mcp' ? '/mcp' : '';
  const metadataUrl = (serviceUrl(request, baseUrl) + METADATA_PATH + resource).replace(
    /["\\]/g,
    encodeURIComponent,
  );
  return [
    `Bearer resource_metadata="${metadataUrl}"`,
    ...(scopes ? [`scope="${scopes}"`] : []),
    ...(request.headers.authorization ? ['error="invalid_token"'] : []),
  ].join(', ');
}

/** Logs a key or token that is invalid or lacks the route's access level. The line has no part of it. */
function createRefusalLog({
  log,
  metrics,
}: Telemetry): (request: FastifyRequest, found?: Caller | Failure) => void {
  const refusals = new Counter({
    name: 'skillhost_refused_keys_total',
    help: 'Requests whose key was unknown, or not allowed on the route.',
    registers: [metrics],
  });
  const { lines, periodMs } = HTTP_LIMITS.loggedRefusals;
  let inPeriod = 0;
  const endPeriod = (): void => {
    if (inPeriod > lines) log.warn({ count: inPeriod - lines }, 'more keys were refused');
    inPeriod = 0;
  };
  return ({ ip, method, routeOptions }, found) => {
    refusals.inc();
    if (inPeriod++ === 0) setTimeout(endPeriod, periodMs).unref();
    const cause = found instanceof Failure ? { reason: found.message } : { caller: found?.owner };
    if (inPeriod <= lines) log.warn({ ip, method, route: routeOptions.url, ...cause }, 'key refused');
  };
}
