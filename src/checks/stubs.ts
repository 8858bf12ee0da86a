import type { Stubs } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson, textOf } from '../core/json.ts';
import { idOf } from '../core/ref.ts';

export interface StubSpecs {
  skills?: Json;
  model?: Json;
  fetch?: Json;
}

/** The stand-ins that a case describes. `onUnstubbed` hears of each request that no `fetch` stub answers. */
export function stubsFrom(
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
  const answers = new Map(Object.entries(specs).map(([ref, spec]) => [idOf(ref), inTurn(spec)]));
  return (id) => {
    const answer = answers.get(id)?.();
    return answer === undefined ? undefined : structuredClone(unwrap(orThrow(answer, 'EXEC_FAILED')));
  };
}

function modelStub(spec: Json): Stubs['model'] {
  const next = inTurn(Array.isArray(spec) ? { sequence: spec } : spec);
  return () => textOf(unwrap(orThrow(next(), 'UNAVAILABLE')));
}

function fetchStub(spec: Json, onUnstubbed: (request: string) => void): Stubs['fetch'] {
  const routes = routesOf(spec).map(([pattern, answer]) => ({ pattern, next: inTurn(answer) }));
  // The longest pattern says the most about the request.
  routes.sort((a, b) => b.pattern.length - a.pattern.length);
  return ({ method, url }) => {
    const route = routes.find(({ pattern }) => isFor(pattern, method, url));
    if (route) return responseOf(orThrow(route.next(), 'EXEC_FAILED', 'network'));
    onUnstubbed(`${method} ${url}`);
    throw new Failure('EXEC_FAILED', 'No stub answers this request.');
  };
}

/** From a map of URL to answer, a list of answers that each name a `url`, or one answer for everything. */
function routesOf(spec: Json): [string, Json][] {
  if (isJsonObject(spec) && Object.keys(spec).every((key) => /[/*]/.test(key))) return Object.entries(spec);
  const byPattern = new Map<string, Json[]>();
  for (const answer of Array.isArray(spec) ? spec : [spec]) {
    const { method, url = '*' } = isJsonObject(answer) ? answer : ({} as JsonObject);
    const pattern = `${typeof method === 'string' ? `${method} ` : ''}${textOf(url)}`;
    byPattern.set(pattern, [...(byPattern.get(pattern) ?? []), answer]);
  }
  return [...byPattern].map(([pattern, sequence]) => [pattern, { sequence }]);
}

function isFor(pattern: string, method: string, url: string): boolean {
  const [, wantedMethod = method, place = ''] = /^(?:([a-z]+) +)?(.*)$/is.exec(pattern) ?? [];
  if (wantedMethod.toUpperCase() !== method) return false;
  const { origin, pathname, search } = new URL(url);
  const whole = (place.startsWith('/') ? '' : origin) + pathname;
  const wanted = URL.canParse(place) && !place.endsWith('*') ? new URL(place).href : place;
  if (wanted.endsWith('*')) return (whole + search).startsWith(wanted.slice(0, -1));
  return wanted === whole || wanted === whole + search;
}

function responseOf(answer: Json): Response {
  const described =
    isJsonObject(answer) &&
    (typeof answer.status === 'number' || ['json', 'body', 'text'].some((key) => Object.hasOwn(answer, key)));
  const {
    status = 200,
    headers = {},
    json,
    text,
    body = text,
  } = described ? answer : ({ body: answer } as JsonObject);
  const content =
    json === undefined && typeof body === 'string' ? body : (stringifyJson(json ?? body) ?? null);
  const response = new Response(content || null, { status: Number(status) });
  if (content && content !== body) response.headers.set('content-type', 'application/json');
  for (const [name, value] of Object.entries(isJsonObject(headers) ? headers : {}))
    response.headers.set(name, textOf(value));
  return response;
}

/** `{sequence: […]}` gives its answers one by one, and then repeats the last. */
function inTurn(spec: Json): () => Json {
  const answers = isJsonObject(spec) && Array.isArray(spec.sequence) ? spec.sequence : [spec];
  let asked = 0;
  return () => answers[Math.min(asked++, answers.length - 1)] ?? null;
}

/** `{output: …}` is for an answer that would be taken for an instruction, such as one with an `error`. */
function unwrap(answer: Json): Json {
  const wrapped = isJsonObject(answer) && Object.keys(answer).join() === 'output';
  return wrapped ? answer.output! : answer;
}

/** The failure that an answer describes, as a stub's `{error}` or as a handler's `{success: false}`. */
function failureIn(answer: Json, usualCode: string, transient?: 'network'): Failure | undefined {
  if (!isJsonObject(answer) || !(answer.error || answer.success === false)) return undefined;
  const { error = null, error_code = null, error_message = null } = answer;
  const key = typeof error === 'string' && /^[A-Z][A-Z\d_]*$/.test(error) ? 'code' : 'message';
  const details: JsonObject = isJsonObject(error) ? error : { ...answer, [key]: error };
  const { code = error_code, message, retryable } = details;
  return new Failure(
    textOf(code ?? usualCode),
    textOf(message ?? error_message ?? 'The stub failed, as the case asked.'),
    {
      transient: retryable === true ? 'retryable' : retryable === false ? undefined : transient,
    },
  );
}

function orThrow(answer: Json, usualCode: string, transient?: 'network'): Json {
  const failure = failureIn(answer, usualCode, transient);
  if (failure) throw failure;
  return answer;
}
