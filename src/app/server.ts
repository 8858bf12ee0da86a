import { type AddressInfo, isIPv6 } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { collectDefaultMetrics } from 'prom-client';
import { Keys } from '../auth/keys.ts';
import { OAuth, readOAuthSettings } from '../auth/oauth.ts';
import { RateLimiter } from '../auth/rate-limit.ts';
import { Sessions } from '../auth/sessions.ts';
import { withFileVariables } from '../auth/variables.ts';
import { Failure } from '../core/errors.ts';
import type { AccessRules } from '../http/authentication.ts';
import type { App } from '../http/request.ts';
import type { Reload } from '../http/routes/reload.ts';
import type { SignInLink } from '../http/routes/sign-in.ts';
import type { Admission } from '../invoke/admission.ts';
import { isLoopback } from '../sandbox/confine/hosts.ts';
import { createReloader } from './reload.ts';
import { Resources } from './resources.ts';
import { buildHost, type Host, type ServiceOptions } from './service.ts';
import type { Settings } from './settings.ts';

export interface Server {
  url: string;
  service: Host;
  reload: Reload;
  /** A one-time admin link, only at the first start with this database. */
  firstSignInLink(): Promise<SignInLink | undefined>;
  /** Drains, then stops everything. */
  close(): Promise<void>;
}

export function startServer(options: Omit<ServiceOptions, 'watch'>): Promise<Server> {
  const { settings } = options;
  return Resources.open(async (resources) => {
    const env = withFileVariables(options.env);
    const credentials = [env.SKILLHOST_API_KEY, env.SKILLHOST_ADMIN_KEY, env.SKILLHOST_OAUTH_ISSUER];
    if (!isLoopback(settings.host) && !credentials.some((value) => value?.trim()))
      throw new Error(
        `Other machines can reach ${settings.host}. Set SKILLHOST_API_KEY, or listen on 127.0.0.1.`,
      );
    // The HTTP code is a third of all that a start loads, so it loads while the service waits for its database.
    const loadingHttp = import('../http/routes.ts');
    const service = resources.add(await buildHost(options));
    const { addApiRoutes, addOperationsRoutes, createApp, signInLink } = await loadingHttp;
    const { telemetry, pipeline, sandbox, jobs, stopJobs } = service;
    collectDefaultMetrics({ register: telemetry.metrics });
    // promtool rejects these gauges, which are named like counters. Each also exists without the suffix.
    for (const kind of ['handles', 'requests', 'resources'])
      telemetry.metrics.removeSingleMetric(`nodejs_active_${kind}_total`);

    const access = accessRules(service, () => (app.server.address() as AddressInfo).port);
    const { reload } = resources.add(createReloader(service, () => access.keys.reload()));
    const app: App = createApp({ access, trustProxy: settings.trustProxy, telemetry });
    let ready = true;
    resources.add({
      close() {
        ready = false;
        telemetry.log.info('draining');
        const timeoutMs = settings.drainSeconds * 1000;
        return drain({ app, admission: pipeline.admission, jobs, stopJobs, timeoutMs });
      },
    });
    const openMcp = async () => new (await import('../mcp/http.ts')).McpOverHttp(service);
    if (settings.role !== 'worker') await addApiRoutes(app, service, { access, openMcp, reload });
    addOperationsRoutes(app, telemetry.metrics, () => ready);

    const url = await listen(app, settings);
    // After a burst, V8 would allocate calls' objects in the old generation, where they keep whole requests alive.
    // It is set this late because Node's own modules load more slowly once a flag has changed.
    setFlagsFromString('--no-allocation-site-pretenuring');
    if (!sandbox.confined) telemetry.log.warn("The sandbox is off: skills have all of this user's rights.");
    telemetry.log.info({ url }, 'listening');
    if (access.oauth && service.policy.oauthRules.length === 0)
      telemetry.log.warn('The policy file has no oauth rules, so every access token is refused.');
    const firstSignInLink = async (): Promise<SignInLink | undefined> => {
      const ticket = settings.role === 'worker' ? undefined : await access.sessions.createFirstLink();
      return ticket && signInLink(settings.publicUrl ?? url, ticket);
    };
    return { url, service, reload, firstSignInLink, close: () => resources.close() };
  });
}

function accessRules(
  { settings, env, baseUrl, store, policy, issuedKeys, sandbox }: Host,
  port: () => number,
): AccessRules {
  const { host, publicUrl, trustProxy, rateLimit } = settings;
  const oauthSettings = readOAuthSettings(env);
  if (oauthSettings && !oauthSettings.audience && !publicUrl && !isLoopback(host))
    throw new Error('OAuth needs --public-url or SKILLHOST_OAUTH_AUDIENCE, to check whom a token is for.');
  const ownUrls = (): string[] =>
    publicUrl
      ? [publicUrl]
      : [isIPv6(host) ? `[${host}]` : host, '127.0.0.1', 'localhost'].map(
          (name) => `http://${name}:${port()}`,
        );
  const oauth = oauthSettings && new OAuth({ settings: oauthSettings, env, policy, issuedKeys, ownUrls });
  const keys = new Keys(env, settings.data, issuedKeys);
  return {
    keys,
    oauth,
    sessions: new Sessions(store, keys, oauth),
    baseUrl,
    local: isLoopback(host) && !publicUrl && !trustProxy && !oauth,
    isFromWorker: sandbox.isFromWorker,
    rateLimit: rateLimit ? new RateLimiter(rateLimit) : undefined,
  };
}

async function listen(app: App, { host, port }: Settings): Promise<string> {
  try {
    return await app.listen({ host, port, backlog: 4096 });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    throw new Error(`Port ${port} on ${host} is in use. Choose another with --port.`, { cause: error });
  }
}

/** Time to finish writing responses after the last call ends. Event streams and long polls are closed after it. */
const LAST_WRITES_MS = 2000;

interface DrainOptions {
  app: App;
  admission: Admission;
  jobs: Host['jobs'];
  /** Stops taking jobs, and resolves when those that run have ended. */
  stopJobs: () => Promise<void>;
  timeoutMs: number;
}

/** Stops accepting connections, and responds to every call that was accepted. */
export async function drain({ app, admission, jobs, stopJobs, timeoutMs }: DrainOptions): Promise<void> {
  const reason = new Failure('UNAVAILABLE', 'The service is shutting down.', { action: 'retry_later' });
  const deadline = setTimeout(() => admission.close(reason), timeoutMs);
  const jobsStopped = stopJobs();
  // Only this process has the results of `record: false` jobs, so it keeps listening until they are fetched.
  const fetched = jobs.awaitUnrecordedResults(timeoutMs);
  if (fetched) {
    admission.refuseNewCalls(reason);
    await fetched;
  }
  const closed = app.close();
  // Node closes a kept-alive connection only if it is idle when this is called.
  const sweeps = setInterval(() => app.server.closeIdleConnections(), 20);
  await Promise.all([admission.idle(), jobsStopped]);
  await Promise.race([closed, delay(LAST_WRITES_MS, undefined, { ref: false })]);
  // A request whose body was still arriving may have become a call meanwhile.
  await admission.idle();
  await delay(0);
  app.server.closeAllConnections();
  await closed;
  clearInterval(sweeps);
  clearTimeout(deadline);
}
