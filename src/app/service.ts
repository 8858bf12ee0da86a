import type { DestinationStream } from 'pino';
import { IssuedKeys } from '../auth/issued-keys.ts';
import { loadPolicy, type Policy } from '../auth/policy.ts';
import { withFileVariables } from '../auth/variables.ts';
import { openSkillFolders, type SkillFolders } from '../catalog/folders.ts';
import { Registry } from '../catalog/registry.ts';
import { VersionStore } from '../catalog/version-store.ts';
import {
  createCallLog,
  createCallMetrics,
  createTelemetry,
  openTracing,
  type Telemetry,
} from '../core/telemetry.ts';
import { Replica } from '../db/replica.ts';
import { openStore, type Store } from '../db/store.ts';
import { AuditLog } from '../history/audit.ts';
import { CallStats } from '../history/call-stats.ts';
import { Journal } from '../history/journal.ts';
import { RecentCalls } from '../history/recent-calls.ts';
import { Reviews } from '../history/reviews.ts';
import { OutputFiles } from '../invoke/output-file-store.ts';
import { Pipeline } from '../invoke/pipeline.ts';
import { SkillLocks } from '../invoke/skill-locks.ts';
import { JobEncryption } from '../jobs/encryption.ts';
import { JOB_LIMITS } from '../jobs/limits.ts';
import { type JobService, openJobService } from '../jobs/service.ts';
import { createFetch } from '../kinds/fetch.ts';
import type { ServerFetch } from '../kinds/kind.ts';
import { createRunner, SKILL_KINDS } from '../kinds/kinds.ts';
import { runValidator } from '../kinds/validator.ts';
import { ModelClient } from '../llm/client.ts';
import { openReleases, type Releases } from '../releases/releases.ts';
import { startSupervisor } from '../sandbox/confine/launcher.ts';
import { defaultMaxWorkers } from '../sandbox/pool/capacity.ts';
import { openSandbox, Sandbox } from '../sandbox/sandbox.ts';
import { Router } from '../search/router.ts';
import { Toolbox } from '../tools/toolbox.ts';
import { workspaceKind } from '../workspaces/config.ts';
import { Workspaces } from '../workspaces/workspaces.ts';
import { MIGRATIONS } from './migrations.ts';
import { Resources } from './resources.ts';
import type { Settings } from './settings.ts';

export interface ServiceOptions {
  settings: Settings;
  env: NodeJS.ProcessEnv;
  logStream: DestinationStream;
  /** Watch the skill folders for changes. */
  watch: boolean;
  /** False for a command that only reads the catalog, and so works where nothing can be confined. */
  runsSkills?: boolean;
}

export interface Service {
  settings: Settings;
  /** Includes the variables that come from files. A reload updates them in place. */
  env: NodeJS.ProcessEnv;
  /** The prefix of links: the public URL, or ''. */
  baseUrl: string;
  telemetry: Telemetry;
  store: Store;
  replica: Replica;
  locks: SkillLocks;
  policy: Policy;
  folders: SkillFolders;
  registry: Registry;
  sandbox: Pick<Sandbox, 'confined' | 'run' | 'acquire' | 'isFromWorker' | 'close'>;
  fetch: ServerFetch;
  model: ModelClient;
  router: Router;
  reviews: Reviews;
  outputFiles: OutputFiles;
  pipeline: Pipeline;
  issuedKeys: IssuedKeys;
  audit: AuditLog;
  journal: Journal;
  releases: Releases;
  close(): Promise<void>;
}

/** Builds everything below HTTP and MCP. The server, the local commands and the tests all start here. */
export function buildService(options: ServiceOptions): Promise<Service> {
  return Resources.open((resources) => assemble(options, resources));
}

async function assemble(options: ServiceOptions, resources: Resources): Promise<Service> {
  const { settings, watch, runsSkills = true } = options;
  const env = withFileVariables(options.env);
  const { data: dataDir, skills: roots, databaseUrl, maxWorkers, maxMemory, idleSeconds } = settings;
  const workerLimits = { maxWorkers, maxMemory, idleSeconds };
  const telemetry = createTelemetry(settings.logLevel, options.logStream);
  const policy = loadPolicy({ file: settings.policy, dataDir, roots, env });
  const tracing = await openTracing(env);
  if (tracing) resources.add(tracing);

  const confine = settings.sandbox === 'on';
  const supervisor = runsSkills ? resources.add(startSupervisor({ confine, log: telemetry.log })) : undefined;
  // First, so that a data folder from a newer release is refused before anything is written to it.
  const store = resources.add(await openStore({ dataDir, databaseUrl, migrations: MIGRATIONS, telemetry }));
  const replica = resources.add(new Replica(store));
  const locks = new SkillLocks(store, replica);
  const versionStore = resources.add(new VersionStore(dataDir));
  const loading = { kinds: SKILL_KINDS, admit: policy.apply, versionStore };
  const [sandbox, folders] = await resources.addAll([
    runsSkills
      ? openSandbox({ dataDir, confine, supervisor, env, ...workerLimits, hidden: roots, telemetry })
      : Promise.resolve(NO_SANDBOX),
    openSkillFolders({
      ...loading,
      roots,
      dataDir,
      env,
      sharedStore: databaseUrl ? store : undefined,
      watch,
      telemetry,
    }),
  ]);
  if (watch && sandbox instanceof Sandbox) sandbox.warmUp();
  const registry = new Registry(folders, telemetry);
  const model = new ModelClient({ env, telemetry });
  const router = resources.add(new Router({ env, dataDir, model, telemetry }));
  const reviews = new Reviews(store);
  const outputFiles = new OutputFiles(store);

  const fetch = createFetch({ policy, env });
  const baseUrl = settings.publicUrl ?? '';
  const pipeline = new Pipeline({
    runner: createRunner([...SKILL_KINDS, workspaceKind], { sandbox, model, fetch, reviews, env, telemetry }),
    validator: (run, output) => runValidator(sandbox, run, output),
    registry,
    outputFiles,
    baseUrl,
    env,
    telemetry,
    tracing,
    locks,
  });
  const logCall = createCallLog(telemetry.log, options.logStream);
  const countCall = createCallMetrics(telemetry.metrics);
  pipeline.observe(({ request: { call }, outcome, failure }) => {
    logCall(call, outcome, failure);
    if (call.isTraffic) countCall(outcome);
  });

  const journal = resources.add(new Journal({ store, registry, telemetry }));
  pipeline.observe(journal.observe);

  const components = {
    issuedKeys: new IssuedKeys(),
    audit: new AuditLog(store, telemetry),
    journal,
    store,
    replica,
    locks,
    policy,
    folders,
    registry,
    sandbox,
    fetch,
    model,
    router,
    reviews,
    outputFiles,
    pipeline,
  };
  const releases = resources.add(
    await openReleases({
      ...components,
      env,
      ...loading,
      dataDir,
      watch,
      confined: sandbox.confined,
      modelConfigured: model.configured,
      telemetry,
    }),
  );
  if (watch) components.audit.watchEdits(folders);
  versionStore.startSweeping(telemetry.log);
  return { settings, env, baseUrl, telemetry, ...components, releases, close: () => resources.close() };
}

const NO_SANDBOX: Service['sandbox'] = {
  confined: false,
  run: () => Promise.reject(new Error('This command does not run skills.')),
  acquire: () => Promise.reject(new Error('This command does not run skills.')),
  isFromWorker: () => false,
  close: () => Promise.resolve(),
};

/** A long-running service: it watches for changes, runs jobs and offers tools. `serve` and `mcp` add a transport. */
export interface Host extends Service {
  jobs: JobService;
  toolbox: Toolbox;
  recentCalls: RecentCalls;
  callStats: CallStats;
  /** Undefined unless they are turned on. */
  workspaces: Workspaces | undefined;
  /** Starts no more jobs, and resolves when those that run have ended. `close` does it too. */
  stopJobs(this: void): Promise<void>;
}

export function buildHost(options: Omit<ServiceOptions, 'watch' | 'runsSkills'>): Promise<Host> {
  const {
    databaseUrl,
    role,
    jobBacklog: backlog,
    jobConcurrency,
    maxWorkers,
    drainSeconds,
  } = options.settings;
  return Resources.open(async (resources) => {
    const service = resources.add(await buildService({ ...options, watch: true }));
    const recentCalls = new RecentCalls();
    const callStats = resources.add(new CallStats(service.store, service.telemetry));
    for (const { observe } of [recentCalls, callStats]) service.pipeline.observe(observe);
    // At least half of the workers stay for synchronous calls.
    const concurrency =
      jobConcurrency ?? Math.min(JOB_LIMITS.concurrency, Math.ceil((maxWorkers ?? defaultMaxWorkers()) / 2));
    const jobs = await openJobService({
      ...service,
      versions: service.releases.versionRetainer,
      dataDir: options.settings.data,
      databaseUrl,
      role,
      concurrency,
      backlog,
    });
    let stopping: Promise<void> | undefined;
    const stopJobs = (): Promise<void> => (stopping ??= jobs.close(drainSeconds * 1000));
    resources.add({ close: stopJobs });
    const workspaces = options.settings.workspaces ? resources.add(openWorkspaces(service, jobs)) : undefined;
    const toolbox = new Toolbox({ ...service, jobs, workspaces });
    return {
      ...service,
      jobs,
      toolbox,
      workspaces,
      recentCalls,
      callStats,
      stopJobs,
      close: () => resources.close(),
    };
  });
}

function openWorkspaces(service: Service, jobs: JobService): Workspaces {
  const { sandbox, env, settings } = service;
  if (!(sandbox instanceof Sandbox) || !sandbox.confined)
    throw new Error(
      'Workspaces run code that nobody has reviewed, so they cannot be used with --sandbox off.',
    );
  const encryption = new JobEncryption({ env, dataDir: settings.data, databaseUrl: settings.databaseUrl });
  return new Workspaces({ ...service, sandbox, jobs, encryption, dataDir: settings.data });
}
