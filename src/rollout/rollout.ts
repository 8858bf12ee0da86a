import pLimit from 'p-limit';
import type { AgentKeys } from '../access/keys.ts';
import { Failure } from '../core/errors.ts';
import type { Pipeline } from '../invoke/pipeline.ts';
import type { Admit } from '../registry/folders/findings.ts';
import type { Registry } from '../registry/registry.ts';
import type { VersionKeeper } from '../registry/view.ts';
import type { Skill } from '../skill/definition.ts';
import { retainedByJobs } from '../store/jobs/retained.ts';
import { repeat } from '../store/repeat.ts';
import { Archives } from '../store/rollout/archives.ts';
import { LogBuffer } from '../store/rollout/log-buffer.ts';
import { Log } from '../store/rollout/log.ts';
import { Records } from '../store/rollout/records.ts';
import type { Store } from '../store/store.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import { Audit } from './audit.ts';
import { Follower } from './follower.ts';
import { Journal, type JournalQuery } from './journal/journal.ts';
import { replay, type ReplayReport } from './journal/replay.ts';
import { Keeper, lockFrom } from './keeper.ts';
import { namedVersions } from './ledger.ts';
import { ROLLOUT_LIMITS, SHADOW_LIMITS } from './limits.ts';
import type { Published, PublishRequest } from './publish/publish.ts';
import type { TrialParts } from './publish/trial.ts';
import { installPublished } from './publish/install.ts';
import { shadowReport, type ShadowReport } from './shadow/describe.ts';
import type { ShadowRun } from './shadow/run.ts';
import { Shadows } from './shadow/shadows.ts';
import { StoredVersions } from './stored-versions.ts';
import { Writer, type HistoryEntry } from './writer.ts';

export interface RolloutOptions extends Omit<TrialParts, 'invoke' | 'install'> {
  store: Store;
  registry: Registry;
  pipeline: Pipeline;
  admit: Admit;
  dataDir: string;
  /** A process that stays: it follows other processes' writes, runs shadows and clears up. */
  watch: boolean;
  telemetry: Telemetry;
}

export interface Rollout {
  readonly agents: AgentKeys;
  readonly keeper: VersionKeeper;
  readonly audit: Audit;
  readonly writer: Writer;
  readonly journal: Journal;
  readonly history: Log<HistoryEntry>;
  /** Whether effects can be turned off. */
  readonly confined: boolean;
  publish(request: PublishRequest): Promise<Published>;
  replay(against: string, query: JournalQuery): Promise<ReplayReport>;
  shadowReport(id: string): Promise<ShadowReport>;
  /** Deletes the stored bytes and log entries that are no longer needed. */
  collect(): Promise<void>;
  /** Call it after the last call has ended, and before the store closes. */
  close(): Promise<void>;
}

const TOPIC = 'rollout';

/** Brings the stored versions, releases and agents into the registry, and attaches the journal and shadows. */
export async function openRollout(options: RolloutOptions): Promise<Rollout> {
  const { store, registry, pipeline, admit, dataDir, watch, confined, telemetry } = options;
  const { log } = telemetry;
  const invoke = pipeline.invoke.bind(pipeline);
  const records = new Records(store);
  const install = async (skill: Skill): Promise<unknown> =>
    (await import('../sandbox/dependencies/install.ts')).installDependencies(skill, {
      dataDir,
      env: options.env,
      confine: confined,
    });
  const stored = new StoredVersions({ archives: new Archives(store), dataDir, admit });
  const follower = new Follower(records, stored, registry);
  await follower.refresh();

  const audit = new Audit(store, telemetry);
  const history = new Log<HistoryEntry>(store, 'release_history');
  const writer = new Writer({
    records,
    follower,
    stored,
    registry,
    audit,
    history,
    onWritten: () => store.signals.send(TOPIC),
  });
  const journal = new Journal(store, registry, telemetry);
  const shadowRuns = new Log<ShadowRun>(store, 'shadow_runs');
  const runs = new LogBuffer(shadowRuns, SHADOW_LIMITS.retention, () => {});
  const shadows = new Shadows({
    registry,
    runs,
    invoke,
    callsInFlight: () => pipeline.admission.size,
    telemetry,
  });
  pipeline.observe(journal.observe);
  if (watch && confined) pipeline.observe(shadows.observe);

  const collect = async (): Promise<void> => {
    const { ledger } = await follower.refresh();
    await stored.collect([...namedVersions(ledger), ...(await retainedByJobs(store)).flatMap(lockFrom)]);
    await Promise.all([journal.buffer.expire(), runs.expire()]);
  };
  const report = (err: unknown): void => log.error({ err }, 'rollout upkeep failed');
  const stops: (() => void | Promise<void>)[] = !watch
    ? []
    : [
        installPublished(registry, install, log),
        // A signal is quicker, but may be lost; the poll is what holds.
        store.signals.on(TOPIC, () => void follower.refresh().catch(() => {})),
        repeat(ROLLOUT_LIMITS.pollMs, () => follower.refresh(), report),
        repeat(ROLLOUT_LIMITS.collectEveryMs, collect, report),
      ];
  const publishes = pLimit(1);

  return {
    agents: follower,
    keeper: new Keeper(stored, registry),
    audit,
    writer,
    journal,
    history,
    confined,
    collect,
    async publish(request) {
      const { publish } = await import('./publish/publish.ts');
      if (publishes.pendingCount >= ROLLOUT_LIMITS.waitingPublishes)
        throw new Failure('OVERLOADED', 'Too many archives are waiting to be checked.');
      return publishes(() => publish({ ...options, invoke, install, writer, stored, audit }, request));
    },
    async replay(against, query) {
      const { catalog } = await writer.draft();
      return replay({ journal, catalog: catalog.view, confined, invoke }, against, query);
    },
    async shadowReport(id) {
      const [{ catalog }] = await Promise.all([writer.draft(), runs.flush()]);
      return shadowReport({ catalog, runs: shadowRuns, confined, dropped: shadows.dropped.get(id) ?? 0 }, id);
    },
    async close() {
      shadows.close();
      for (const stop of stops) await stop();
      await Promise.all([journal.buffer.flush(), runs.flush()]);
    },
  };
}
