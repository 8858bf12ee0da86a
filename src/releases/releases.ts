import pLimit from 'p-limit';
import type { AgentKeys } from '../auth/keys.ts';
import type { Admit } from '../catalog/assemble.ts';
import type { Registry } from '../catalog/registry.ts';
import { Archives, parseLock, StoredVersionRetainer, StoredVersions } from '../catalog/stored-versions.ts';
import type { VersionRetainer } from '../catalog/view.ts';
import { Failure } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { runPeriodically } from '../db/outages.ts';
import type { Store } from '../db/store.ts';
import { AuditLog } from '../history/audit.ts';
import { Journal, type JournalQuery } from '../history/journal.ts';
import { LogBuffer, LogTable } from '../history/log.ts';
import { replay, type ReplayReport } from '../history/replay.ts';
import type { Pipeline } from '../invoke/pipeline.ts';
import { retainedByJobs } from '../jobs/queries.ts';
import type { Skill } from '../skill/skill.ts';
import { RELEASE_LIMITS, SHADOW_LIMITS } from './limits.ts';
import type { PublishRequest, PublishResponse, TrialParts } from './publish.ts';
import { referencedVersions } from './records.ts';
import { shadowReport, type ShadowReport } from './shadow-report.ts';
import { type ShadowRun, Shadows } from './shadow.ts';
import { Follower, type ReleaseHistoryEntry, Writer } from './store.ts';
import { RecordTable } from './tables.ts';

export interface ReleasesOptions extends Omit<TrialParts, 'invoke' | 'install'> {
  store: Store;
  registry: Registry;
  pipeline: Pipeline;
  admit: Admit;
  dataDir: string;
  /** A process that stays: it follows other processes' writes, runs shadows and clears up. */
  watch: boolean;
  telemetry: Telemetry;
}

export interface Releases {
  readonly agents: AgentKeys;
  readonly keeper: VersionRetainer;
  readonly audit: AuditLog;
  readonly writer: Writer;
  readonly journal: Journal;
  readonly history: LogTable<ReleaseHistoryEntry>;
  /** Whether effects can be turned off. */
  readonly confined: boolean;
  publish(request: PublishRequest): Promise<PublishResponse>;
  replay(against: string, query: JournalQuery): Promise<ReplayReport>;
  shadowReport(id: string): Promise<ShadowReport>;
  /** Deletes the stored bytes and log entries that are no longer needed. */
  collectGarbage(): Promise<void>;
  /** Call it after the last call has ended, and before the store closes. */
  close(): Promise<void>;
}

const TOPIC = 'rollout';

/** Brings the stored versions, releases and agents into the registry, and attaches the journal and shadows. */
export async function openReleases(options: ReleasesOptions): Promise<Releases> {
  const { store, registry, pipeline, admit, dataDir, watch, confined, telemetry } = options;
  const { log } = telemetry;
  const invoke = pipeline.invoke.bind(pipeline);
  const records = new RecordTable(store);
  const install = async (skill: Skill): Promise<unknown> =>
    (await import('../sandbox/dependencies/install.ts')).installDependencies(skill, {
      dataDir,
      env: options.env,
      confine: confined,
    });
  const stored = new StoredVersions({ archives: new Archives(store), dataDir, admit });
  const follower = new Follower(records, stored, registry);
  await follower.refresh();

  const audit = new AuditLog(store, telemetry);
  const history = new LogTable<ReleaseHistoryEntry>(store, 'release_history');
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
  const shadowRuns = new LogTable<ShadowRun>(store, 'shadow_runs');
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
    await stored.collect([
      ...referencedVersions(ledger),
      ...(await retainedByJobs(store)).flatMap(parseLock),
    ]);
    await Promise.all([journal.buffer.expire(), runs.expire()]);
  };
  const report = (err: unknown): void => log.error({ err }, 'rollout upkeep failed');
  const stops: (() => void | Promise<void>)[] = !watch
    ? []
    : [
        installPublished(registry, install, log),
        // A signal is quicker, but may be lost; the poll is what holds.
        store.signals.on(TOPIC, () => void follower.refresh().catch(() => {})),
        runPeriodically(RELEASE_LIMITS.pollMs, () => follower.refresh(), report),
        runPeriodically(RELEASE_LIMITS.collectEveryMs, collect, report),
      ];
  const publishes = pLimit(1);

  return {
    agents: follower,
    keeper: new StoredVersionRetainer(stored, registry),
    audit,
    writer,
    journal,
    history,
    confined,
    collectGarbage: collect,
    async publish(request) {
      const { publish } = await import('./publish.ts');
      if (publishes.pendingCount >= RELEASE_LIMITS.waitingPublishes)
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

/**
 * Installs the dependencies of each published version as it appears, in the background: another replica may
 * have accepted it, or this data folder may be new. Returns the way to stop.
 */
export function installPublished(
  registry: Registry,
  install: (skill: Skill) => Promise<unknown>,
  log: Telemetry['log'],
): () => void {
  const seen = new WeakSet<Skill>();
  const inTurn = pLimit(1);
  const catchUp = (): void => {
    const { versions, stored } = registry.catalog.state;
    for (const record of versions) {
      const skill = record.origin === 'published' && record.status !== 'revoked' ? stored(record) : undefined;
      if (!skill || seen.has(skill)) continue;
      seen.add(skill);
      inTurn(install, skill).catch((err: unknown) => {
        log.error(
          { err, skill: skill.id, version: skill.version },
          'the dependencies could not be installed',
        );
      });
    }
  };
  catchUp();
  const stopListening = registry.onChange(catchUp);
  return () => {
    stopListening();
    inTurn.clearQueue();
  };
}
