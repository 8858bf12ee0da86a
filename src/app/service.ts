import type { DestinationStream } from 'pino';
import { loadPolicy, type Policy } from '../access/policy.ts';
import { Pipeline } from '../invoke/pipeline.ts';
import { ModelClient } from '../model/client.ts';
import { openSkillFolders, type SkillFolders } from '../registry/folders/folders.ts';
import { openRegistry, type Registry } from '../registry/registry.ts';
import { openRollout, type Rollout } from '../rollout/rollout.ts';
import { Router } from '../routing/router.ts';
import { openSandbox, Sandbox } from '../sandbox/sandbox.ts';
import { KeptFiles } from '../store/kept-files.ts';
import { Replica } from '../store/replicas/replica.ts';
import { SkillLocks } from '../store/replicas/skill-locks.ts';
import { Reviews } from '../store/reviews.ts';
import { openStore, type Store } from '../store/store.ts';
import { logCall } from '../telemetry/call-log.ts';
import { createCallMetrics } from '../telemetry/call-metrics.ts';
import { createTelemetry, type Telemetry } from '../telemetry/telemetry.ts';
import { openTracing } from '../telemetry/tracing.ts';
import { Closers } from './closers.ts';
import { createRunners } from './runners.ts';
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
  keptFiles: KeptFiles;
  pipeline: Pipeline;
  rollout: Rollout;
  close(): Promise<void>;
}

/** Everything below the edges. The server, the local commands and the tests all start here. */
export function buildService(options: ServiceOptions): Promise<Service> {
  return Closers.around((closers) => assemble(options, closers));
}

async function assemble(options: ServiceOptions, closers: Closers): Promise<Service> {
  const { settings, env, watch, runsSkills = true } = options;
  const { data: dataDir, skills: roots, databaseUrl, maxWorkers } = settings;
  const telemetry = createTelemetry(settings.logLevel, options.logStream);
  const policy = loadPolicy({ file: settings.policy, dataDir, roots, env });
  const tracing = await openTracing(env);
  if (tracing) closers.add(tracing);

  // First, so that a data folder from a newer release is refused before anything is written to it.
  const store = closers.add(await openStore({ dataDir, databaseUrl, telemetry }));
  const replica = closers.add(new Replica(store));
  const locks = new SkillLocks(store, replica);
  const confine = settings.sandbox === 'on';
  const [sandbox, folders] = await closers.addAll([
    runsSkills
      ? openSandbox({ dataDir, confine, env, maxWorkers, hidden: roots, telemetry })
      : Promise.resolve(NO_SANDBOX),
    openSkillFolders({ roots, dataDir, watch, admit: policy.apply, telemetry }),
  ]);
  if (watch && sandbox instanceof Sandbox) sandbox.runtimes.warmUp();
  const registry = openRegistry({ folders, telemetry });
  const model = new ModelClient({ env, telemetry });
  const router = closers.add(new Router({ env, dataDir, telemetry }));
  const reviews = new Reviews(store);
  const keptFiles = new KeptFiles(store);

  const runners = createRunners({ sandbox, model, reviews, policy, env, telemetry });
  const baseUrl = settings.publicUrl ?? '';
  const exclusive = locks.take.bind(locks);
  const pipeline = new Pipeline({
    ...runners,
    registry,
    keptFiles,
    baseUrl,
    env,
    telemetry,
    tracing,
    exclusive,
  });
  const countCall = createCallMetrics(telemetry.metrics);
  pipeline.observe(({ request: { call }, outcome, failure }) => {
    logCall(telemetry.log, call, outcome, failure);
    if (call.isTraffic) countCall(outcome);
  });

  const parts = {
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
  const rollout = closers.add(
    await openRollout({
      ...parts,
      env,
      admit: policy.apply,
      dataDir,
      watch,
      confined: sandbox.confined,
      modelConfigured: model.configured,
      telemetry,
    }),
  );
  return { settings, env, baseUrl, telemetry, ...parts, rollout, close: () => closers.close() };
}

const NO_SANDBOX: Service['sandbox'] = {
  confined: false,
  run: () => Promise.reject(new Error('This command does not run skills.')),
  close: () => Promise.resolve(),
};
