/**
 * The standard `fetch`, performed by the host. Node takes longer to load `Request`, `Response` and `Headers` than to
 * start, and they triple a worker's memory, so a plain request and a plain use of its response do without them.
 */
import { inspect } from 'node:util';
import { requestHost, type RunningTask } from './channel.ts';

type HeaderList = [string, string][];
type HostRequest = { url: string; method: string; headers: HeaderList; body?: string; redirect?: string };
type Fetched = { url: string; status: number; headers: HeaderList; body: string };

const PLAIN_OPTIONS = ['method', 'headers', 'body', 'signal'];
const PLAIN_HEADER = { name: /^[\w-]+$/, value: /^[ -~]*$/ };
const STATUSES_WITHOUT_BODY = [204, 205, 304];

export function fetchFor(
  task: RunningTask | undefined,
  ...args: Parameters<typeof fetch>
): Promise<Response> {
  return fetchThrough((request) => requestHost(task, request), ...args);
}

export async function fetchThrough(
  send: (request: object) => Promise<unknown>,
  ...[input, options]: Parameters<typeof fetch>
): Promise<Response> {
  let request = plainRequest(input, options);
  // A Request's own signal stops following the caller's signal once the Request is garbage-collected.
  let signal = options?.signal;
  if (!request) {
    const original = new Request(input, options);
    const { url, method, redirect } = original;
    const body = original.body ? Buffer.from(await original.arrayBuffer()).toString('base64') : undefined;
    request = { url, method, headers: [...original.headers], body, redirect };
    signal ??= original.signal;
  }
  signal?.throwIfAborted();
  const reply = send({ type: 'fetch', request });
  const fetched = (await (signal ? untilAborted(reply, signal) : reply)) as Fetched;
  return new BufferedResponse(fetched, request.url) as unknown as Response;
}

function untilAborted<Value>(promise: Promise<Value>, signal: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    signal.addEventListener('abort', abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** Returns `undefined` for anything that `Request` would have to convert or might reject. */
function plainRequest(input: unknown, options: RequestInit | undefined): HostRequest | undefined {
  const url = typeof input === 'string' || input instanceof URL ? URL.parse(String(input)) : null;
  if (!url || url.username || url.password) return undefined;
  if (!options) return { url: url.href, method: 'GET', headers: [] };
  const { method = 'GET', headers = {}, body } = options;
  const isPlain =
    Object.getPrototypeOf(options) === Object.prototype &&
    Object.keys(options).every((name) => PLAIN_OPTIONS.includes(name)) &&
    Object.getPrototypeOf(headers ?? 0) === Object.prototype &&
    (/^(POST|PUT|PATCH|DELETE)$/.test(method) ? typeof (body ?? '') === 'string' : method === 'GET' && !body);
  if (!isPlain) return undefined;
  const list = Object.entries(headers) as HeaderList;
  const isPlainHeader = ([name, value]: HeaderList[0]): boolean =>
    PLAIN_HEADER.name.test(name) && typeof value === 'string' && PLAIN_HEADER.value.test(value);
  if (!list.every(isPlainHeader)) return undefined;
  if (typeof body !== 'string') return { url: url.href, method, headers: list };
  if (!list.some(([name]) => name.toLowerCase() === 'content-type'))
    list.push(['content-type', 'text/plain;charset=UTF-8']);
  return { url: url.href, method, headers: list, body: Buffer.from(body).toString('base64') };
}

/** A `Response` that creates the real one only for members other than the status, headers, `text` and `json`. */
class BufferedResponse {
  readonly #fetched: Fetched;
  readonly #requestedUrl: string;
  #headers: HeaderView | undefined;
  #real: Response | undefined;
  #wasRead = false;

  constructor(fetched: Fetched, requestedUrl: string) {
    this.#fetched = fetched;
    this.#requestedUrl = requestedUrl;
  }

  get url(): string {
    return this.#fetched.url;
  }

  get status(): number {
    return this.#fetched.status;
  }

  get statusText(): string {
    return '';
  }

  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  get redirected(): boolean {
    return this.url.split('#')[0] !== this.#requestedUrl.split('#')[0];
  }

  get headers(): HeaderView {
    return (this.#headers ??= new HeaderView(this.#fetched.headers));
  }

  text(): Promise<string> {
    return this.#real || this.#wasRead ? this.#toReal().text() : Promise.resolve(this.#readText());
  }

  json(): Promise<unknown> {
    if (this.#real || this.#wasRead) return this.#toReal().json();
    return new Promise((resolve) => resolve(JSON.parse(this.#readText())));
  }

  #readText(): string {
    this.#wasRead = true;
    const text = Buffer.from(this.#fetched.body, 'base64').toString();
    return text[0] === '\uFEFF' ? text.slice(1) : text;
  }

  #toReal(): Response {
    if (this.#real) return this.#real;
    const { status, body } = this.#fetched;
    this.#real = new Response(
      STATUSES_WITHOUT_BODY.includes(status) ? null : Buffer.from(body, 'base64'),
      this.#fetched,
    );
    if (this.#wasRead) void this.#real.arrayBuffer();
    return this.#real;
  }

  static {
    const members = ['type', 'body', 'bodyUsed', 'clone', 'arrayBuffer', 'blob', 'bytes', 'formData'];
    standIn(
      this.prototype,
      members,
      () => Response.prototype,
      (response) => response.#toReal(),
    );
  }
}

/** The same for `Headers`, of which most handlers only call `get`. */
class HeaderView {
  readonly #list: HeaderList;
  #real: Headers | undefined;

  /** The host sends names in lower case. */
  constructor(list: HeaderList) {
    this.#list = list;
  }

  get(name: string): string | null {
    if (this.#real) return this.#real.get(name);
    const values = this.#list.filter(([key]) => key === name.toLowerCase()).map(([, value]) => value);
    return values.length > 0 ? values.join(', ') : null;
  }

  static {
    const members = [
      'has',
      'set',
      'append',
      'delete',
      'getSetCookie',
      'forEach',
      'keys',
      'values',
      'entries',
    ];
    standIn(
      this.prototype,
      [...members, Symbol.iterator],
      () => Headers.prototype,
      (view) => (view.#real ??= new Headers(view.#list)),
    );
  }
}

/** Forwards `members` to the real object, and makes `instanceof` the real class true without loading it first. */
function standIn<Light extends object>(
  prototype: Light,
  members: PropertyKey[],
  realPrototype: () => object,
  toReal: (light: Light) => object,
): void {
  for (const name of [...members, Symbol.toStringTag, inspect.custom])
    Object.defineProperty(prototype, name, {
      configurable: true,
      get(this: Light): unknown {
        const real = toReal(this);
        const member: unknown = Reflect.get(real, name);
        return typeof member === 'function' ? member.bind(real) : member;
      },
    });
  // Every `await` of the object looks for `then`, and a search that reaches the proxy is slow.
  Object.defineProperty(prototype, 'then', { value: undefined });
  Object.setPrototypeOf(prototype, new Proxy({}, { getPrototypeOf: realPrototype }));
}
