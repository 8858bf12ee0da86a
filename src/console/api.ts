import { parseJson, stringifyJson, tryParseJson } from '../core/json.ts';
import type { components, operations, paths } from './openapi.d.ts';

type Method = 'get' | 'post' | 'put' | 'delete';
type PathWith<M extends Method> = {
  [P in keyof paths]: paths[P][M] extends { responses: unknown } ? P : never;
}[keyof paths];
type JsonIn<Message> = Message extends { content: { 'application/json': infer Value } } ? Value : never;
type Success<Operation> = Operation extends { responses: infer All }
  ? JsonIn<All[keyof All & (200 | 201 | 202)]>
  : never;
type Options<Operation> = Operation extends { parameters: infer Parameters; requestBody?: infer Body }
  ? Pick<Parameters, keyof Parameters & ('path' | 'query' | 'header')> & {
      body?: JsonIn<Body> | FormData | Blob;
    }
  : never;

/** The successful response of an operation in the OpenAPI document. */
export type ResponseOf<Id extends keyof operations> = Success<operations[Id]>;
export type ErrorBody = components['schemas']['ErrorAnswer']['error'];

export class ApiError extends Error {
  constructor(
    readonly body: ErrorBody,
    /** Set if the error is the result of a call. */
    readonly callId?: string,
  ) {
    super(body.message);
  }
}

/** Fires `unauthorized` when the session has ended, and `change` after an action. */
export const apiEvents = new EventTarget();

/** Resolves against the console's own address, so that a proxy's path prefix is kept. */
export function serviceUrl(template: string, parameters: Record<string, string> = {}): URL {
  const path = template.replace(/\{(\w+)\}/g, (_match, name: string) => {
    const value = parameters[name] ?? '';
    // The value may come from a link. A dot segment would send the request to another route.
    if (/(^|\/)\.\.?(\/|$)/.test(value)) throw new Error('This address is not valid.');
    return name === 'path' ? value.split('/').map(encodeURIComponent).join('/') : encodeURIComponent(value);
  });
  return new URL(`..${path}`, location.href);
}

interface AnyOptions {
  path?: Record<string, string>;
  query?: Record<string, string | number | boolean | undefined>;
  header?: Record<string, string>;
  body?: unknown;
}

/** `Response.json()` would round long integers, so both directions use the service's own codec. */
async function send(
  method: Method,
  template: string,
  { path, query = {}, header, body }: AnyOptions,
): Promise<unknown> {
  const url = serviceUrl(template, path);
  for (const [name, value] of Object.entries(query))
    if (value !== undefined && value !== '') url.searchParams.set(name, String(value));
  const isJson = body !== undefined && !(body instanceof FormData || body instanceof Blob);
  const response = await fetch(url, {
    method,
    cache: 'no-store',
    headers: { ...header, ...(isJson && { 'content-type': 'application/json' }) },
    body: isJson ? stringifyJson(body) : body,
  }).catch(() => {
    throw new Error(
      `The service cannot be reached.${method === 'get' ? '' : ' The action may or may not have happened.'}`,
    );
  });
  const text = await response.text();
  if (response.ok) return parseJson(text, Infinity);
  const { error, id } = (tryParseJson(text) ?? {}) as { error?: ErrorBody; id?: string };
  if (error?.code === 'UNAUTHORIZED') apiEvents.dispatchEvent(new Event('unauthorized'));
  throw error?.message
    ? new ApiError(error, id)
    : new Error(`The service answered with status ${response.status}.`);
}

function sender<M extends Method>(method: M) {
  return <P extends PathWith<M>>(template: P, options?: Options<paths[P][M]>) =>
    send(method, template, options ?? {}) as Promise<Success<paths[P][M]>>;
}

export const api = { get: sender('get'), post: sender('post'), put: sender('put'), delete: sender('delete') };

/** For `catch`, where a missing resource is not an error. */
export function ignoreNotFound(error: unknown): null {
  if (error instanceof ApiError && error.body.code === 'NOT_FOUND') return null;
  throw error;
}
