import pLimit, { type LimitFunction } from 'p-limit';
import type { BeginEffect, SettleEffect } from '../core/effects.ts';
import { Failure } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import { MB, megabytes } from '../core/units.ts';
import { coversAddress, isLoopback, parseHostRule, ruleForRequest } from '../sandbox/confine/hosts.ts';
import { expandVariables, secretMask } from '../sandbox/secrets.ts';
import type { FetchRequest, FetchResponse } from '../sandbox/task.ts';
import { READ_METHODS, type Skill } from '../skill/skill.ts';
import {
  type Credentials,
  credentialsFor,
  maskResponse,
  maskStream,
  type MatchedGrant,
  NO_CREDENTIALS,
} from './fetch-credentials.ts';
import { outcomeOfStatus } from './effects.ts';
import type { AddressScope, InboundResponse, OutboundRequest, Transport } from './fetch-transport.ts';
import type { FetchContext, ServerFetch, StreamListener } from './kind.ts';

export const FETCH_LIMITS = {
  /** Measured after decompression. The body is buffered in the server and sent to the worker as base64. */
  responseBytes: 16 * MB,
  requestBytes: 16 * MB,
  /** The same as in the Fetch standard. */
  redirects: 20,
  /** Further requests of a call are queued. Together with the size limits, this bounds the memory per call. */
  parallelPerCall: 16,
} as const;

export interface FetchOptions {
  env: NodeJS.ProcessEnv;
  policy: { readonly privateAddresses: readonly string[] };
}

/** The kernel cannot enforce a host allowlist, so a skill with one gets no sockets and the server fetches for it. */
export function createFetch({ env, policy }: FetchOptions): ServerFetch {
  // A reloaded policy gets a new transport, so that no connection to an address that it forbids is reused.
  const transports = new WeakMap<readonly string[], Transport>();
  const openTransport = async (): Promise<Transport> => {
    // Imported on first use, to keep undici out of the start-up time.
    const { Transport } = await import('./fetch-transport.ts');
    const addresses = policy.privateAddresses;
    if (!transports.has(addresses))
      transports.set(addresses, new Transport(addresses, FETCH_LIMITS.responseBytes));
    return transports.get(addresses)!;
  };
  return (run, request, onStream) => {
    const beginEffect = run.call.effects?.recorder();
    const send = (transport: Transport): Promise<FetchResponse> =>
      run.limit
        ? run.limit(fetchWithRedirects, run, request, transport, env, beginEffect, onStream)
        : fetchWithRedirects(run, request, transport, env, beginEffect, onStream);
    const transport = transports.get(policy.privateAddresses);
    return transport ? send(transport) : openTransport().then(send);
  };
}

/** Serves the `fetch` of one run's code. A worker's frames are JSON, so they carry bodies as base64. */
export function fetchForWorker(
  fetch: ServerFetch,
  { call, skill }: FetchContext,
): (request: FetchRequest) => Promise<Json> {
  // A queue is slow to create, and most calls make one request at a time. So one request may pass it.
  let queue: LimitFunction | undefined;
  let isPassing = false;
  return async (request) => {
    const limit = isPassing ? (queue ??= pLimit(FETCH_LIMITS.parallelPerCall - 1)) : undefined;
    isPassing = true;
    try {
      const { url, status, headers, body } = await fetch({ call, skill, limit }, request);
      return { url, status, headers, body: body.toString('base64') };
    } finally {
      if (!limit) isPassing = false;
    }
  };
}

const REDIRECT_STATUSES = [301, 302, 303, 307, 308];
/** Only the transport sets these. With its own `Host`, a skill could reach other sites at an allowed address. */
export const CONNECTION_HEADERS = [
  'host',
  'connection',
  'content-length',
  'transfer-encoding',
  'upgrade',
  'expect',
];
const CREDENTIAL_HEADERS = ['authorization', 'cookie', 'proxy-authorization'];
const BODY_HEADERS = ['content-type', 'content-encoding', 'content-language', 'content-location'];
/** Many servers treat a GET with one of these headers as another method. */
const METHOD_OVERRIDE_HEADERS = ['x-http-method-override', 'x-http-method', 'x-method-override'];

/** Checks the first request and every redirect against the skill's grants. */
async function fetchWithRedirects(
  run: FetchContext,
  original: FetchRequest,
  transport: Transport,
  env: NodeJS.ProcessEnv,
  beginEffect: BeginEffect | undefined,
  onStream: StreamListener | undefined,
): Promise<FetchResponse> {
  const { stubs, traceparent } = run.call;
  const { redirect = 'follow' } = original;
  let host = 'an invalid URL';
  let settle: SettleEffect | undefined;
  let credentials = NO_CREDENTIALS;
  try {
    let request = initialRequest(original, traceparent);
    for (let redirects = 0; ; redirects++) {
      host = request.url.host;
      const { scope, grants } = authorize(run, request, env);
      // It marks the request as forwarded, so a service on this machine does not take the skill for a local user.
      if (grants.length === 0 && isLoopback(request.url.hostname))
        request.headers.set('via', '1.1 skillhost');
      // A grant's credentials never follow a redirect: the other server, not the manifest, chose its target.
      if (redirects === 0 && !stubs?.fetch) credentials = credentialsFor(run, grants, request.url, env);
      const outbound = redirects === 0 ? withCredentials(request, credentials) : request;
      const method = methodsOf(request).find(isWriteMethod);
      if (method) settle = await beginEffect?.({ method, host: secretMask(run.skill, env)(host) });
      const response = stubs?.fetch
        ? fromStub(stubs.fetch(new Request(request.url, { ...request, headers: [...request.headers] })))
        : await transport.send(outbound, scope, run.call);
      settle?.(outcomeOfStatus(response.status));
      if (onStream && response.status < 300) response.stream?.(maskStream(onStream, credentials));
      const location = REDIRECT_STATUSES.includes(response.status)
        ? response.headers.find(([name]) => name === 'location')?.[1]
        : undefined;
      if (location === undefined || redirect === 'manual') {
        const { status, headers } = response;
        const body = await response.read();
        if (!body) throw tooLarge('response', FETCH_LIMITS.responseBytes);
        return maskResponse({ url: request.url.href, status, headers, body }, credentials);
      }
      response.discard();
      if (redirect === 'error') throw new Error('the response was a redirect');
      if (redirects === FETCH_LIMITS.redirects) throw new Error(`more than ${redirects} redirects`);
      request = redirectedRequest(request, response.status, new URL(location, request.url));
    }
  } catch (thrown) {
    // This does nothing if a response has already settled the request.
    settle?.(run.call.cancelled || transport.mayHaveSent(thrown) ? 'unknown' : undefined);
    throw run.call.cancelled ?? transport.toFailure(thrown, host);
  }
}

/** Throws unless the skill's grants allow the request. Errors omit the path and query, which may contain secrets. */
function authorize(
  { call, skill }: FetchContext,
  request: OutboundRequest,
  env: NodeJS.ProcessEnv,
): { scope: AddressScope; grants: MatchedGrant[] } {
  const { url } = request;
  const denied = (action: string): Failure =>
    new Failure('PERMISSION_DENIED', `${skill.id} may not ${action}.`);
  if (url.protocol !== 'http:' && url.protocol !== 'https:')
    throw denied(`fetch ${url.protocol} URLs; only http and https are allowed`);
  const methods = methodsOf(request);
  const writeMethod = methods.find(isWriteMethod);
  const { network } = skill.permissions;

  const requested = ruleForRequest(url, request.method);
  const hostRules = parsedGrants(skill, env).filter((rule) => coversAddress(rule, requested));
  const allowingRules = hostRules.filter((rule) => methods.every((method) => rule.methods.includes(method)));
  if (network !== true && allowingRules.length === 0) {
    const method = writeMethod ?? request.method;
    const grant =
      hostRules.length > 0 || writeMethod ? `{host: "${url.host}", methods: [${method}]}` : `"${url.host}"`;
    throw denied(`send ${method} to ${url.host}: add ${grant} to permissions.network`);
  }
  if (writeMethod && !call.effectsAllowed)
    throw denied(`send ${writeMethod} to ${url.host}: this run has effects off`);

  // A private address is allowed if the skill has raw sockets, or if a grant lists that exact address.
  const isLiteralAddress = /^(\[.*\]|[\d.]+|localhost)$/.test(requested.hostname);
  const isListed = isLiteralAddress && allowingRules.some((rule) => rule.hostname === requested.hostname);
  return { scope: network === true || isListed ? 'any' : 'public', grants: allowingRules };
}

/** A reload, which may change the variables, creates new skill objects. */
const grantsBySkill = new WeakMap<Skill, MatchedGrant[]>();

function parsedGrants(skill: Skill, env: NodeJS.ProcessEnv): MatchedGrant[] {
  let grants = grantsBySkill.get(skill);
  if (grants) return grants;
  const { network } = skill.permissions;
  grants = (network === true ? [] : network).flatMap((grant) => {
    const rule = parseHostRule({ ...grant, host: expandVariables(grant.host, skill, env) });
    return rule ? [{ ...rule, headers: grant.headers, query: grant.query }] : [];
  });
  grantsBySkill.set(skill, grants);
  return grants;
}

/** A grant's values replace the code's, but cannot change the request's host or method. */
function withCredentials(request: OutboundRequest, granted: Credentials): OutboundRequest {
  if (granted === NO_CREDENTIALS) return request;
  const headers = new Map(request.headers);
  // A response in an encoding that the transport cannot decode could not be masked.
  if (headers.get('accept-encoding') !== 'identity') headers.delete('accept-encoding');
  for (const [name, value] of granted.headers)
    if (!CONNECTION_HEADERS.includes(name) && !METHOD_OVERRIDE_HEADERS.includes(name))
      headers.set(name, value);
  if (granted.query.length === 0) return { ...request, headers };
  // `searchParams.set` would encode the other parameters anew.
  const isKept = (pair: string): boolean =>
    pair !== '' && !granted.query.some(([name]) => new URLSearchParams(pair).has(name));
  const added = granted.query.map((pair) => pair.map(encodeURIComponent).join('='));
  const url = new URL(request.url);
  url.search = [...url.search.slice(1).split('&').filter(isKept), ...added].join('&');
  return { ...request, headers, url };
}

function methodsOf({ method, headers }: OutboundRequest): string[] {
  const overrides = METHOD_OVERRIDE_HEADERS.filter((name) => headers.has(name));
  return [method, ...overrides.map((name) => headers.get(name)!.toUpperCase())];
}

function isWriteMethod(method: string): boolean {
  return !READ_METHODS.includes(method);
}

function initialRequest(request: FetchRequest, traceparent: string | undefined): OutboundRequest {
  const url = new URL(request.url);
  // Checked here because the error that fetch itself throws would include the credentials.
  if (url.username || url.password) throw new Error('put credentials in a header, not in the URL');
  const body = request.body?.length ? request.body : undefined;
  if (body && body.length > FETCH_LIMITS.requestBytes) throw tooLarge('request', FETCH_LIMITS.requestBytes);
  const headers = new Map<string, string>();
  for (const [key, value] of request.headers) {
    const name = key.toLowerCase();
    if (CONNECTION_HEADERS.includes(name)) continue;
    const earlier = headers.has(name) ? headers.get(name) + (name === 'cookie' ? '; ' : ', ') : '';
    headers.set(name, earlier + value.trim());
  }
  if (traceparent && !headers.has('traceparent')) headers.set('traceparent', traceparent);
  return { url, method: request.method.toUpperCase(), headers, body };
}

/** Applies the redirect rules of the Fetch standard. */
function redirectedRequest(
  { url: from, method, headers, body }: OutboundRequest,
  status: number,
  url: URL,
): OutboundRequest {
  if (url.origin !== from.origin) deleteHeaders(headers, CREDENTIAL_HEADERS);
  const becomesGet = status === 303 ? method !== 'HEAD' : status <= 302 && method === 'POST';
  return becomesGet
    ? { url, method: 'GET', headers: deleteHeaders(headers, BODY_HEADERS) }
    : { url, method, headers, body };
}

function fromStub(response: Response): InboundResponse {
  const read = async (): Promise<Buffer> => Buffer.from(await response.arrayBuffer());
  return { status: response.status, headers: [...response.headers], read, discard() {} };
}

function deleteHeaders(headers: Map<string, string>, names: readonly string[]): Map<string, string> {
  for (const name of names) headers.delete(name);
  return headers;
}

function tooLarge(message: 'request' | 'response', limitBytes: number): Failure {
  return new Failure(
    'RESOURCE_EXCEEDED',
    `The ${message} of a fetch is larger than ${megabytes(limitBytes)}.`,
  );
}
