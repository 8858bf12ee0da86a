import { createRequire } from 'node:module';
import { join } from 'node:path';
import swaggerUi from '@fastify/swagger-ui';
import type { FastifyInstance, FastifyRequest } from 'fastify';

const CONTENT_SECURITY_POLICY =
  "default-src 'self'; connect-src *; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

/** Serves Swagger UI at `/docs`, with the document for each request's caller. */
export async function addSwaggerUi(app: FastifyInstance, documentFor: (request: FastifyRequest) => object): Promise<void> {
  await app.register(swaggerUi, {
    routePrefix: '/docs',
    // The plugin is bundled, so it cannot find its own files. The layout below shows no logo.
    baseDir: join(createRequire(import.meta.url).resolve('@fastify/swagger-ui'), '../static'),
    logo: null as never,
    // Relative links work behind a proxy with any path prefix.
    indexPrefix: '.',
    staticCSP: CONTENT_SECURITY_POLICY,
    theme: { title: 'skillhost' },
    uiConfig: {
      layout: 'BaseLayout',
      defaultModelsExpandDepth: -1,
      plugins: [checkKeyOnAuthorize, keepIntegersExact],
      requestInterceptor: dropUnchosenFiles,
    },
    transformSpecificationClone: false,
    transformSpecification: (_document, request) => documentFor(request),
  });
}

// The source code of each function below is sent to the browser, so none may refer to anything outside its own body.

interface SwaggerSystem {
  React: { createElement(component: unknown, props: object): unknown };
  fn: {
    getSampleSchema: (...args: unknown[]) => unknown;
    execute: (request: { requestContentType?: string; requestBody?: object }) => unknown;
  };
  specSelectors: { url(): string };
  specActions: { updateSpec(text: string): void };
  errActions: { newAuthErr(error: object): void; clear(filter: object): void };
}

/** Accepts a key only if the service does, and then loads the document with that key's skills. */
function checkKeyOnAuthorize(system: SwaggerSystem): object {
  type Keys = { key?: { value?: string } };
  const get = (path: string, key?: string): Promise<Response> =>
    fetch(new URL(path, system.specSelectors.url()), { headers: key ? { authorization: `Bearer ${key}` } : {} });
  const reload = async (key?: string): Promise<void> =>
    system.specActions.updateSpec(await (await get('json', key)).text());
  const isValid = async (key: string): Promise<boolean> =>
    ((await (await get('../v1/session', key)).json()) as { signed_in: boolean }).signed_in;

  const authorize = (action: (keys: Keys) => void) => async (keys: Keys) => {
    const value = keys.key?.value?.trim().replace(/^Bearer +/i, '');
    system.errActions.clear({ authId: 'key' });
    if (value && (await isValid(value).catch(() => false))) {
      action({ key: { ...keys.key, value } });
      return reload(value);
    }
    const message = 'The service did not accept this key.';
    system.errActions.newAuthErr({ authId: 'key', level: 'error', source: 'Not authorized', message });
  };
  const logout = (action: (names: unknown) => void) => (names: unknown) => {
    action(names);
    return reload();
  };
  return { statePlugins: { auth: { wrapActions: { authorize, logout } } } };
}

/**
 * Swagger UI parses JSON into doubles. So each long integer becomes a string with an invisible prefix on its way in,
 * and a number again in any JSON text on its way out.
 */
function keepIntegersExact({ React }: SwaggerSystem): object {
  const protect = (json: string): string =>
    json.replace(/"(?:[^"\\]|\\.)*"|[-+.\w]+/g, (token) => (/^-?\d{16,}$/.test(token) ? `"\u2063${token}"` : token));
  const restore = (json: unknown): unknown => (typeof json === 'string' ? json.replace(/"\u2063(-?\d+)"/g, '$1') : json);
  const withProps = (change: (props: Record<string, unknown>) => object) => (component: unknown) => (props: Record<string, unknown>) =>
    React.createElement(component, { ...props, ...change(props) });
  return {
    statePlugins: {
      spec: { wrapActions: { updateSpec: (action: (text: string) => void) => (text: string) => action(protect(text)) } },
    },
    afterLoad: (system: SwaggerSystem) => {
      const { getSampleSchema, execute } = system.fn;
      // The client parses each form field as JSON. A quoted field is parsed back to the text that was typed.
      system.fn.execute = (request) => {
        if (request.requestContentType !== 'multipart/form-data') return execute(request);
        const fields = Object.entries(request.requestBody ?? {}).map(([name, value]: [string, unknown]) =>
          [name, typeof value === 'string' ? JSON.stringify(value) : value] as const);
        return execute({ ...request, requestBody: Object.fromEntries(fields) });
      };
      system.fn.getSampleSchema = (...args) => {
        const sample = getSampleSchema(...args);
        return restore(sample && typeof sample === 'object' && /json/.test(String(args[1])) ? JSON.stringify(sample, null, 2) : sample);
      };
    },
    wrapComponents: {
      responseBody: withProps(({ content, contentType }) =>
        typeof content === 'string' && /json/.test(String(contentType)) ? { content: protect(content) } : {},
      ),
      HighlightCode: withProps(({ children }) => ({ children: restore(children) })),
    },
  };
}

/** For a file picker that was left empty, Swagger UI sends the word "string". */
function dropUnchosenFiles<Request extends Record<string, unknown>>(request: Request): Request {
  const { body } = request;
  if (!(body instanceof FormData)) return request;
  const chosen = body.getAll('files').filter((file) => typeof file !== 'string');
  body.delete('files');
  for (const file of chosen) body.append('files', file);
  return request;
}
