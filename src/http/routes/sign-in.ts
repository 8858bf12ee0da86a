import { type Static, Type } from '@sinclair/typebox';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { PendingSignIn } from '../../auth/identity-provider.ts';
import { AUTH_LIMITS } from '../../auth/limits.ts';
import type { OAuth } from '../../auth/oauth.ts';
import type { SignedIn, Ticket } from '../../auth/sessions.ts';
import { type Caller, OPERATOR_ROLES } from '../../core/call.ts';
import { Failure, messageOf } from '../../core/errors.ts';
import type { Telemetry } from '../../core/telemetry.ts';
import {
  type AccessRules,
  findSession,
  METADATA_PATH,
  SESSION_COOKIE,
  signInWithHeader,
} from '../authentication.ts';
import { Cookie, serviceUrl } from '../browser.ts';
import type { App } from '../request.ts';
import { Timestamp } from '../schemas.ts';

const tags = ['sign-in'];
const personalized = { access: 'public', personalized: true } as const;
/** Signing in changes nothing that belongs to the service, so every role that can read may do it. */
const anyReader = { access: 'caller', readOnly: true } as const;
/** For routes that a browser navigates to. A link checker's HEAD must not use up a link. */
const navigation = { config: { access: 'public' }, exposeHeadRoute: false } as const;

/** It must survive the redirect from the provider, which is a cross-site navigation. */
const PENDING_COOKIE = new Cookie('skillhost_oauth', 'lax');

const Session = Type.Object({
  signed_in: Type.Boolean({ description: 'True if the request has a valid session, key or access token' }),
  oauth: Type.Boolean({ description: 'True if a browser can sign in at `/auth/oauth`' }),
  caller: Type.Optional(
    Type.Object({
      who: Type.String({ description: 'As in the audit log, such as `admin`, `key:NAME` or `user:SUB`' }),
      role: Type.Unsafe<Caller['role']>({
        type: 'string',
        enum: [...OPERATOR_ROLES, 'agent', 'api', 'metrics', 'local'],
      }),
      email: Type.Optional(Type.String()),
      agent: Type.Optional(Type.String()),
    }),
  ),
  expires_at: Type.Optional(Timestamp),
});
const SignInLink = Type.Object({ url: Type.String(), expires_at: Timestamp });
export type SignInLink = Static<typeof SignInLink>;

const response = { 200: Session };
const schemas = {
  get: { tags, operationId: 'getSession', summary: 'Show who is calling', response },
  create: {
    tags,
    operationId: 'createSession',
    summary: 'Exchange the key or access token in `Authorization` for a session cookie',
    response,
  },
  end: { tags, operationId: 'endSession', summary: 'Sign out', response },
  createLink: {
    tags,
    operationId: 'createSignInLink',
    summary: 'Create a one-time link that signs a browser in as this key',
    response: { 201: SignInLink },
  },
  openLink: { hide: true, querystring: Type.Object({ token: Type.String({ default: '' }) }) },
  beginOAuth: {
    hide: true,
    querystring: Type.Object({ return_to: Type.Optional(Type.String({ maxLength: 1000 })) }),
  },
};

/** Routes that sign a browser in and out, and the metadata that leads an OAuth client to the provider. */
export function signInRoutes(app: App, rules: AccessRules, { log }: Telemetry): void {
  const { sessions, oauth, baseUrl } = rules;

  const describe = (caller?: Caller, expiresAt?: number): Static<typeof Session> => ({
    signed_in: !!caller && caller.role !== 'local',
    oauth: !!oauth?.settings.clientId,
    caller: caller && {
      who: caller.owner,
      role: caller.role,
      email: caller.user?.email,
      agent: caller.agent,
    },
    expires_at: expiresAt === undefined ? undefined : new Date(expiresAt).toISOString(),
  });

  async function endSession(request: FastifyRequest): Promise<void> {
    const token = SESSION_COOKIE.read(request, baseUrl);
    if (token) await sessions.end(token);
  }

  async function startSession(reply: FastifyReply, signedIn: SignedIn): Promise<number> {
    await endSession(reply.request);
    const { token, expiresAt } = await sessions.create('session', signedIn);
    SESSION_COOKIE.set(reply, baseUrl, token, expiresAt);
    log.info({ caller: signedIn.caller.owner, ip: reply.request.ip }, 'signed in');
    return expiresAt;
  }

  void app.register((scope: App, _options, done) => {
    scope.addHook('onRequest', async (_request, reply) => void reply.header('cache-control', 'no-store'));

    scope.get('/v1/session', { config: personalized, schema: schemas.get }, async (request) => {
      const session = request.headers.authorization ? undefined : await findSession(rules, request);
      return describe(request.caller ?? undefined, session?.expiresAt);
    });

    // A session cannot create another session or a link, which would let it outlive its limit.
    scope.post('/v1/session', { config: anyReader, schema: schemas.create }, async (request, reply) => {
      const signedIn = await signInWithHeader(rules, request);
      if (!signedIn)
        throw new Failure('UNAUTHORIZED', 'Send a key or an access token as "Authorization: Bearer KEY".');
      return describe(signedIn.caller, await startSession(reply, signedIn));
    });

    scope.delete(
      '/v1/session',
      { config: { access: 'public' }, schema: schemas.end },
      async (request, reply) => {
        if (await findSession(rules, request)) await endSession(request);
        SESSION_COOKIE.clear(reply, baseUrl);
        return describe();
      },
    );

    scope.post(
      '/v1/sign-in-links',
      { config: anyReader, schema: schemas.createLink },
      async (request, reply) => {
        const signedIn = await signInWithHeader(rules, request);
        if (!signedIn || signedIn.caller.user)
          throw new Failure(
            'PERMISSION_DENIED',
            'A sign-in link needs a key, sent as "Authorization: Bearer KEY".',
          );
        const ticket = await sessions.create('link', signedIn);
        return reply.code(201).send(signInLink(serviceUrl(request, baseUrl), ticket));
      },
    );

    scope.get('/auth/link', { ...navigation, schema: schemas.openLink }, async (request, reply) => {
      const signedIn = await sessions.redeemLink(request.query.token);
      if (signedIn) await startSession(reply, signedIn);
      return reply.redirect(`${baseUrl}/console${signedIn ? '' : '?sign_in_error=link_expired'}`, 303);
    });

    if (oauth) metadataRoutes(scope, oauth, baseUrl);
    if (oauth?.settings.clientId) authorizationCodeRoutes(scope, { oauth, baseUrl, log, startSession });
    done();
  });
}

export function signInLink(url: string, { token, expiresAt }: Ticket): SignInLink {
  return { url: `${url}/auth/link?token=${token}`, expires_at: new Date(expiresAt).toISOString() };
}

/** Protected resource metadata (RFC 9728), for the service and for its MCP endpoint. */
function metadataRoutes(app: App, { settings: { issuer, scopes } }: OAuth, baseUrl: string): void {
  // Under a path prefix, the standard location has that prefix after the well-known path.
  const prefixes = new Set(['', baseUrl && new URL(baseUrl).pathname.replace(/\/$/, '')]);
  const resources = new Map(
    [...prefixes].flatMap((prefix) => ['', '/mcp'].map((path) => [prefix + path, path])),
  );
  for (const [location, path] of resources)
    app.get(
      METADATA_PATH + location,
      { config: { access: 'public' }, schema: { hide: true } },
      (request, reply) =>
        reply.header('access-control-allow-origin', '*').send({
          resource: serviceUrl(request, baseUrl) + path,
          resource_name: 'skillhost',
          authorization_servers: [issuer],
          bearer_methods_supported: ['header'],
          scopes_supported: scopes?.split(' '),
        }),
    );
}

interface CodeFlowOptions {
  oauth: OAuth;
  baseUrl: string;
  log: Telemetry['log'];
  startSession: (reply: FastifyReply, signedIn: SignedIn) => Promise<unknown>;
}

function authorizationCodeRoutes(app: App, { oauth, baseUrl, log, startSession }: CodeFlowOptions): void {
  const callbackUrl = (request: FastifyRequest): string => `${serviceUrl(request, baseUrl)}/auth/callback`;
  const errorHandler = (error: Error, { ip }: FastifyRequest, reply: FastifyReply): void => {
    const failure = error instanceof Failure ? error : undefined;
    const { error: providerError } = error as { error?: string };
    log.warn({ ip, reason: messageOf(error), detail: failure?.detail ?? providerError }, 'sign-in failed');
    const code = failure?.code === 'PERMISSION_DENIED' ? 'not_allowed' : 'oauth_failed';
    void reply.redirect(`${baseUrl}/console?sign_in_error=${code}`, 303);
  };

  app.get(
    '/auth/oauth',
    { ...navigation, errorHandler, schema: schemas.beginOAuth },
    async (request, reply) => {
      const { url, state, verifier } = await (await oauth.provider()).beginSignIn(callbackUrl(request));
      const pending = new URLSearchParams({ state, verifier, returnTo: request.query.return_to ?? '' });
      PENDING_COOKIE.set(reply, baseUrl, pending.toString(), Date.now() + AUTH_LIMITS.authorizationMs);
      return reply.redirect(url, 303);
    },
  );

  app.get(
    '/auth/callback',
    { ...navigation, errorHandler, schema: { hide: true } },
    async (request, reply) => {
      const stored = new URLSearchParams(PENDING_COOKIE.read(request, baseUrl));
      PENDING_COOKIE.clear(reply, baseUrl);
      const pending: PendingSignIn = {
        state: stored.get('state') ?? '',
        verifier: stored.get('verifier') ?? '',
      };
      if (!pending.state) throw new Error('This browser did not start a sign-in, or took too long.');
      const query = new URLSearchParams(request.query as Record<string, string>);
      const claims = await (await oauth.provider()).finishSignIn(callbackUrl(request), query, pending);
      await startSession(reply, { caller: oauth.callerFor(claims), credential: { claims } });
      // Only a page of the console, so that a crafted link cannot lead anywhere else.
      const page = /\/console([/?#][!-~]*)$/.exec(stored.get('returnTo') ?? '')?.[1] ?? '';
      return reply.redirect(`${baseUrl}/console${/\\|(\.|%2e){2}/i.test(page) ? '' : page}`, 303);
    },
  );
}
