import type { Stubs } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson, textOf } from '../core/json.ts';
import { idOf } from '../core/ref.ts';

interface StubSpecs {
  skills?: Json;
  model?: Json;
  fetch?: Json;
}

/** Builds the stubs that a test case declares. Calls `onUnstubbed` for each request that no `fetch` stub matches. */
export function createStubs(
  { skills, model, fetch }: StubSpecs,
  onUnstubbed: (request: string) => void,
): Stubs {
  return {
    skill: isJsonObject(skills) ? skillStub(skills) : undefined,
    model: model === undefined ? undefined : modelStub(model),
    fetch: fetch === undefined ? undefined : fetchStub(fetch, onUnstubbed),
  };
}

function skillStub(specs: JsonObject): Stubs['skill'] {
  const replies = new Map(Object.entries(specs).map(([ref, spec]) => [idOf(ref), sequenceOf(spec)]));
  return (id) => {
    const reply = replies.get(id)?.();
    return reply === undefined ? undefined : structuredClone(unwrap(throwIfFailure(reply, 'EXEC_FAILED')));
  };
}

function modelStub(spec: Json): Stubs['model'] {
  const next = sequenceOf(Array.isArray(spec) ? { sequence: spec } : spec);
  return () => textOf(unwrap(throwIfFailure(next(), 'UNAVAILABLE')));
}

function fetchStub(spec: Json, onUnstubbed: (request: string) => void): Stubs['fetch'] {
  const routes = parseRoutes(spec).map(([pattern, reply]) => ({ pattern, next: sequenceOf(reply) }));
  // The longest pattern is the most specific.
  routes.sort((a, b) => b.pattern.length - a.pattern.length);
  return ({ method, url }) => {
    const route = routes.find(({ pattern }) => matchesRequest(pattern, method, url));
    if (route) return toResponse(throwIfFailure(route.next(), 'EXEC_FAILED', 'network'));
    onUnstubbed(`${method} ${url}`);
    throw new Failure('EXEC_FAILED', 'No stub matches this request.');
  };
}

/** Accepts a map from URL pattern to reply, a list of replies that each have a `url`, or one reply for all requests. */
function parseRoutes(spec: Json): [string, Json][] {
  if (isJsonObject(spec) && Object.keys(spec).every((key) => /[/*]/.test(key))) return Object.entries(spec);
  const byPattern = new Map<string, Json[]>();
  for (const reply of Array.isArray(spec) ? spec : [spec]) {
    const { method, url = '*' } = isJsonObject(reply) ? reply : ({} as JsonObject);
    const pattern = `${typeof method === 'string' ? `${method} ` : ''}${textOf(url)}`;
    byPattern.set(pattern, [...(byPattern.get(pattern) ?? []), reply]);
  }
  return [...byPattern].map(([pattern, sequence]) => [pattern, { sequence }]);
}

function matchesRequest(pattern: string, method: string, url: string): boolean {
  const [, patternMethod = method, target = ''] = /^(?:([a-z]+) +)?(.*)$/is.exec(pattern) ?? [];
  if (patternMethod.toUpperCase() !== method) return false;
  const { origin, pathname, search } = new URL(url);
  const withoutQuery = (target.startsWith('/') ? '' : origin) + pathname;
  const expected = URL.canParse(target) && !target.endsWith('*') ? new URL(target).href : target;
  if (expected.endsWith('*')) return (withoutQuery + search).startsWith(expected.slice(0, -1));
  return expected === withoutQuery || expected === withoutQuery + search;
}

function toResponse(reply: Json): Response {
  const isResponseSpec =
    isJsonObject(reply) &&
    (typeof reply.status === 'number' || ['json', 'body', 'text'].some((key) => Object.hasOwn(reply, key)));
  const {
    status = 200,
    headers = {},
    json,
    text,
    body = text,
  } = isResponseSpec ? reply : ({ body: reply } as JsonObject);
  const content =
    json === undefined && typeof body === 'string' ? body : (stringifyJson(json ?? body) ?? null);
  const response = new Response(content || null, { status: Number(status) });
  if (content && content !== body) response.headers.set('content-type', 'application/json');
  for (const [name, value] of Object.entries(isJsonObject(headers) ? headers : {}))
    response.headers.set(name, textOf(value));
  return response;
}

/** `{sequence: […]}` returns its replies in order, and then repeats the last one. */
function sequenceOf(spec: Json): () => Json {
  const replies = isJsonObject(spec) && Array.isArray(spec.sequence) ? spec.sequence : [spec];
  let calls = 0;
  return () => replies[Math.min(calls++, replies.length - 1)] ?? null;
}

/** `{output: …}` wraps a value that would otherwise be read as a stub directive, such as one with an `error` key. */
function unwrap(reply: Json): Json {
  const wrapped = isJsonObject(reply) && Object.keys(reply).join() === 'output';
  return wrapped ? reply.output! : reply;
}

/** Recognizes a stub's `{error}` form and a handler's `{success: false}` form. */
function parseFailure(reply: Json, defaultCode: string, transient?: 'network'): Failure | undefined {
  if (!isJsonObject(reply) || !(reply.error || reply.success === false)) return undefined;
  const { error = null, error_code = null, error_message = null } = reply;
  const key = typeof error === 'string' && /^[A-Z][A-Z\d_]*$/.test(error) ? 'code' : 'message';
  const details: JsonObject = isJsonObject(error) ? error : { ...reply, [key]: error };
  const { code = error_code, message, retryable } = details;
  return new Failure(
    textOf(code ?? defaultCode),
    textOf(message ?? error_message ?? 'The stub returned the failure that the case specifies.'),
    {
      transient: retryable === true ? 'retryable' : retryable === false ? undefined : transient,
    },
  );
}

function throwIfFailure(reply: Json, defaultCode: string, transient?: 'network'): Json {
  const failure = parseFailure(reply, defaultCode, transient);
  if (failure) throw failure;
  return reply;
}
