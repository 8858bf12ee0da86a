import type { DestinationStream } from 'pino';
import { AgentKeys } from '../auth/agents.ts';
import { loadPolicy, type Policy } from '../auth/policy.ts';
import { openSkillFolders, type SkillFolders } from '../catalog/folders.ts';
import { Registry } from '../catalog/registry.ts';
import { VersionStore } from '../catalog/version-store.ts';
import {
  createCallMetrics,
  createTelemetry,
  logCall,
  openTracing,
  type Telemetry,
} from '../core/telemetry.ts';
import { Replica } from '../db/replica.ts';
import { openStore, type Store } from '../db/store.ts';
import { AuditLog } from '../history/audit.ts';
import { Journal } from '../history/journal.ts';
import { Reviews } from '../history/reviews.ts';
import { OutputFiles } from '../invoke/output-file-store.ts';
import { Pipeline, type PipelineOptions } from '../invoke/pipeline.ts';
import { SkillLocks } from '../invoke/skill-locks.ts';
import { JOB_LIMITS } from '../jobs/limits.ts';
import { type JobService, openJobService } from '../jobs/service.ts';
import { createFetch } from '../kinds/fetch.ts';
import { createRunner, SKILL_KINDS } from '../kinds/kinds.ts';
import { runValidator } from '../kinds/validator.ts';
import { ModelClient } from '../llm/client.ts';
import { openReleases, type Releases } from '../releases/releases.ts';
import { defaultMaxWorkers } from '../sandbox/limits.ts';
import { openSandbox, Sandbox } from '../sandbox/sandbox.ts';
import { Router } from '../search/router.ts';
import { Toolbox } from '../tools/toolbox.ts';
import { MIGRATIONS } from './migrations.ts';
import { Resources } from './resources.ts';
import type { Settings } from './settings.ts';

export interface ServiceOptions {
  settings: Settings;
  env: NodeJS.ProcessEnv;
  logStream: DestinationStream;
  /** Follow changes to the skill folders. */
  watch: boolean;
  /** False for a command that only reads the catalog, and so works where nothing can be confined. */
  runsSkills?: boolean;
}

export interface Service {
  settings: Settings;
  env: NodeJS.ProcessEnv;
  /** What links begin with: the public URL, or ''. */
  baseUrl: string;
  telemetry: Telemetry;
  store: Store;
  replica: Replica;
  locks: SkillLocks;
  policy: Policy;
  folders: SkillFolders;
  registry: Registry;
  sandbox: Pick<Sandbox, 'confined' | 'run' | 'close'>;
  model: ModelClient;
  router: Router;
  reviews: Reviews;
  keptFiles: OutputFiles;
  pipeline: Pipeline;
  agentKeys: AgentKeys;
  audit: AuditLog;
  journal: Journal;
  releases: Releases;
  close(): Promise<void>;
}

/** Everything below the edges. The server, the local commands and the tests all start here. */
export function buildService(options: ServiceOptions): Promise<Service> {
  return Resources.open((closers) => assemble(options, closers));
}

async function assemble(options: ServiceOptions, closers: Resources): Promise<Service> {
  const { settings, env, watch, runsSkills = true } = options;
  const { data: dataDir, skills: roots, databaseUrl, maxWorkers } = settings;
  const telemetry = createTelemetry(settings.logLevel, options.logStream);
  const policy = loadPolicy({ file: settings.policy, dataDir, roots, env });
  const tracing = await openTracing(env);
  if (tracing) closers.add(tracing);

  // First, so that a data folder from a newer release is refused before anything is written to it.
  const store = closers.add(await openStore({ dataDir, databaseUrl, migrations: MIGRATIONS, telemetry }));
  const replica = closers.add(new Replica(store));
  const locks = new SkillLocks(store, replica);
  const confine = settings.sandbox === 'on';
  const versionStore = closers.add(new VersionStore(dataDir));
  const loading = { kinds: SKILL_KINDS, admit: policy.apply, versionStore };
  const [sandbox, folders] = await closers.addAll([
    runsSkills
      ? openSandbox({ dataDir, confine, env, maxWorkers, hidden: roots, telemetry })
      : Promise.resolve(NO_SANDBOX),
    openSkillFolders({ ...loading, roots, dataDir, watch, telemetry }),
  ]);
  if (watch && sandbox instanceof Sandbox) sandbox.runtimes.warmUp();
  const registry = new Registry(folders, telemetry);
  const model = new ModelClient({ env, telemetry });
  const router = closers.add(new Router({ env, dataDir, telemetry }));
  const reviews = new Reviews(store);
  const keptFiles = new OutputFiles(store);

  const runners = createRunners({ sandbox, model, reviews, policy, env, telemetry });
  const baseUrl = settings.publicUrl ?? '';
  const pipeline = new Pipeline({
    ...runners,
    registry,
    keptFiles,
    baseUrl,
    env,
    telemetry,
    tracing,
    locks,
  });
  const countCall = createCallMetrics(telemetry.metrics);
  pipeline.observe(({ request: { call }, outcome, failure }) => {
    logCall(telemetry.log, call, outcome, failure);
    if (call.isTraffic) countCall(outcome);
  });

  const journal = closers.add(new Journal({ store, registry, telemetry }));
  pipeline.observe(journal.observe);

  const parts = {
    agentKeys: new AgentKeys(),
    audit: new AuditLog(store, telemetry),
    journal,
    store,
    replica,
    locks,
    policy,
    folders,
    registry,
    sandbox,
    model,
    router,
    reviews,
    keptFiles,
    pipeline,
  };
  const releases = closers.add(
    await openReleases({
      ...parts,
      env,
      ...loading,
      dataDir,
      watch,
      confined: sandbox.confined,
      modelConfigured: model.configured,
      telemetry,
    }),
  );
  versionStore.startSweeping(telemetry.log);
  return { settings, env, baseUrl, telemetry, ...parts, releases, close: () => closers.close() };
}

const NO_SANDBOX: Service['sandbox'] = {
  confined: false,
  run: () => Promise.reject(new Error('This command does not run skills.')),
  close: () => Promise.resolve(),
};

interface RunnerParts {
  sandbox: Pick<Sandbox, 'run'>;
  model: ModelClient;
  reviews: Reviews;
  policy: Policy;
  env: NodeJS.ProcessEnv;
  telemetry: Telemetry;
}

export function createRunners(parts: RunnerParts): Pick<PipelineOptions, 'runner' | 'validator'> {
  const { sandbox } = parts;
  const runner = createRunner(SKILL_KINDS, { ...parts, fetch: createFetch(parts) });
  return {
    runner,
    validator: (run, output) => runValidator(sandbox, run, output),
  };
}

/** A service that stays: it follows changes, runs jobs and offers tools. `serve` and `mcp` put edges on it. */
export interface Host extends Service {
  dispatcher: JobService;
  toolbox: Toolbox;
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
  return Resources.open(async (closers) => {
    const service = closers.add(await buildService({ ...options, watch: true }));
    // At least half of the workers stay for synchronous calls.
    const concurrency =
      jobConcurrency ?? Math.min(JOB_LIMITS.concurrency, Math.ceil((maxWorkers ?? defaultMaxWorkers()) / 2));
    const dispatcher = await openJobService({
      ...service,
      versions: service.releases.keeper,
      databaseUrl,
      role,
      concurrency,
      backlog,
    });
    let stopping: Promise<void> | undefined;
    const stopJobs = (): Promise<void> => (stopping ??= dispatcher.close(drainSeconds * 1000));
    closers.add({ close: stopJobs });
    const toolbox = new Toolbox({ ...service, dispatcher });
    return { ...service, dispatcher, toolbox, stopJobs, close: () => closers.close() };
  });
}
