import { Failure } from '../../core/errors.ts';
import { megabytes } from '../../core/units.ts';
import { coversAddress, parseHostRule, ruleForRequest } from '../../sandbox/confine/hosts.ts';
import { expandVariables } from '../../sandbox/secrets.ts';
import type { FetchRequest, FetchResponse } from '../../sandbox/task.ts';
import { READ_METHODS } from '../../skill/skill.ts';
import { FETCH_LIMITS } from '../fetch.ts';
import type { RunContext } from '../kind.ts';
import { fetchFailure, type Transport } from './transport.ts';

const REDIRECTS = [301, 302, 303, 307, 308];
/** The transport sets these. A `Host` of the skill's choosing would reach other sites at a granted address. */
const CONNECTION_HEADERS = ['host', 'connection', 'content-length', 'transfer-encoding', 'upgrade', 'expect'];
const CREDENTIALS = ['authorization', 'cookie', 'proxy-authorization'];
const BODY_HEADERS = ['content-type', 'content-encoding', 'content-language', 'content-location'];

/** One `fetch` of a skill, with every redirect held to the same grants. */
export async function exchange(
  run: RunContext,
  request: FetchRequest,
  { transport, env }: { transport: Transport; env: NodeJS.ProcessEnv },
): Promise<FetchResponse> {
  const { stubs, signal, traceparent } = run.call;
  const { redirect = 'follow' } = request;
  let host = 'an invalid URL';
  let redirects = 0;
  try {
    let hop = firstHop(request, traceparent);
    for (; ; redirects++) {
      host = hop.url.host;
      const reach = authorise(run, hop, env);
      const response =
        stubs?.fetch?.(new Request(hop.url, hop)) ?? (await transport.send(hop, reach, signal));
      const location = REDIRECTS.includes(response.status) ? response.headers.get('location') : null;
      if (location === null || redirect === 'manual') return await answer(hop.url, response);
      await response.body?.cancel();
      if (redirect === 'error') throw new Error('it answered with a redirect');
      if (redirects === FETCH_LIMITS.redirects) throw new Error(`more than ${redirects} redirects`);
      hop = nextHop(hop, response.status, new URL(location, hop.url));
    }
  } catch (thrown) {
    const writes = !READ_METHODS.includes(request.method.toUpperCase());
    throw run.call.cancelled ?? fetchFailure(thrown, host, { writes, redirects });
  }
}

function firstHop(request: FetchRequest, traceparent: string | undefined): Hop {
  const url = new URL(request.url);
  // Refused here because the standard's own refusal would quote them.
  if (url.username || url.password) throw new Error('put credentials in a header, not in the URL');
  const body = request.body ? Buffer.from(request.body, 'base64') : undefined;
  if (body && body.length > FETCH_LIMITS.requestBytes) throw tooLarge('request', FETCH_LIMITS.requestBytes);
  const headers = without(new Headers(request.headers), CONNECTION_HEADERS);
  if (traceparent && !headers.has('traceparent')) headers.set('traceparent', traceparent);
  return { url, method: request.method.toUpperCase(), headers, body };
}

/** As the fetch standard follows a redirect. */
function nextHop({ url: from, method, headers, body }: Hop, status: number, url: URL): Hop {
  if (url.origin !== from.origin) without(headers, CREDENTIALS);
  const becomesGet = status === 303 ? method !== 'HEAD' : status <= 302 && method === 'POST';
  return becomesGet
    ? { url, method: 'GET', headers: without(headers, BODY_HEADERS) }
    : { url, method, headers, body };
}

async function answer(url: URL, { status, headers, body }: Response): Promise<FetchResponse> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
    if ((bytes += chunk.length) > FETCH_LIMITS.responseBytes)
      throw tooLarge('response', FETCH_LIMITS.responseBytes);
    chunks.push(chunk);
  }
  return { url: url.href, status, headers: [...headers], body: Buffer.concat(chunks).toString('base64') };
}

function without(headers: Headers, names: readonly string[]): Headers {
  for (const name of names) headers.delete(name);
  return headers;
}

function tooLarge(what: string, limitBytes: number): Failure {
  return new Failure('RESOURCE_EXCEEDED', `The ${what} of a fetch is larger than ${megabytes(limitBytes)}.`);
}

/** Headers with which many servers let a GET stand for another method. */
const METHOD_OVERRIDES = ['x-http-method-override', 'x-http-method', 'x-method-override'];

/** `named`: the grant spells out this very address, or gives sockets, so it may be a private one. */
export type Reach = 'named' | 'public';

export interface Hop {
  url: URL;
  method: string;
  headers: Headers;
  body?: Buffer;
}

/** Throws unless the skill's grants allow this request. Messages leave out path and query, which may be secret. */
export function authorise({ call, skill }: RunContext, hop: Hop, env: NodeJS.ProcessEnv): Reach {
  const { url, headers } = hop;
  const refuse = (why: string): Failure => new Failure('PERMISSION_DENIED', `${skill.id} may not ${why}.`);
  if (url.protocol !== 'http:' && url.protocol !== 'https:')
    throw refuse(`fetch ${url.protocol} URLs, only http and https ones`);
  const methods = [hop.method, ...METHOD_OVERRIDES.flatMap((name) => headers.get(name)?.toUpperCase() ?? [])];
  const writing = methods.find((method) => !READ_METHODS.includes(method));
  const { network } = skill.permissions;

  const wanted = ruleForRequest(url, hop.method);
  const rules = (network === true ? [] : network)
    .flatMap((grant) => parseHostRule({ ...grant, host: expandVariables(grant.host, skill, env) }) ?? [])
    .filter((rule) => coversAddress(rule, wanted));
  const allowing = rules.filter((rule) => methods.every((method) => rule.methods.includes(method)));
  if (network !== true && allowing.length === 0) {
    const needed = writing ?? hop.method;
    const grant =
      rules.length > 0 || writing ? `{host: "${url.host}", methods: [${needed}]}` : `"${url.host}"`;
    throw refuse(`send ${needed} to ${url.host}: add ${grant} to permissions.network`);
  }
  if (writing && !call.effectsAllowed)
    throw refuse(`send ${writing} to ${url.host}: this run has effects off`);

  const isAddress = /^(\[.*\]|[\d.]+|localhost)$/.test(wanted.hostname);
  const named = network === true || (isAddress && allowing.some((rule) => rule.hostname === wanted.hostname));
  return named ? 'named' : 'public';
}
