import pLimit from 'p-limit';
import type { Registry } from '../catalog/registry.ts';
import {
  parseLock,
  StoredVersionRetainer,
  StoredVersions,
  type StoredVersionsOptions,
} from '../catalog/stored-versions.ts';
import type { VersionRetainer } from '../catalog/view.ts';
import { Failure } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { runPeriodically } from '../db/outages.ts';
import type { Pipeline } from '../invoke/pipeline.ts';
import { retainedByJobs } from '../jobs/queries.ts';
import type { Skill } from '../skill/skill.ts';
import { RELEASE_LIMITS } from './limits.ts';
import type { PublishCheckOptions, PublishRequest, PublishResponse } from './publish.ts';
import { referencedVersions } from './records.ts';
import { shadowReport, type ShadowReport } from './shadow-report.ts';
import { ShadowRunner } from './shadow.ts';
import { RECORDS_CHANGED, RecordStore, type RecordStoreOptions } from './store.ts';

export interface ReleasesOptions
  extends
    StoredVersionsOptions,
    Omit<RecordStoreOptions, 'stored'>,
    Omit<PublishCheckOptions, 'invoke' | 'install'> {
  pipeline: Pipeline;
  dataDir: string;
  /** True in a long-running process, which applies other replicas' writes, runs shadows and collects garbage. */
  watch: boolean;
  telemetry: Telemetry;
}

export interface Releases {
  readonly versionRetainer: VersionRetainer;
  readonly writer: RecordStore;
  readonly history: RecordStore['history'];
  /** Whether the sandbox is on. Effects cannot be disabled without it. */
  readonly confined: boolean;
  publish(request: PublishRequest): Promise<PublishResponse>;
  shadowReport(id: string): Promise<ShadowReport>;
  /** Deletes unreferenced stored versions and expired shadow runs. */
  collectGarbage(): Promise<void>;
  /** Call this after the last call has finished, and before the store closes. */
  close(): Promise<void>;
}

/** Loads the stored versions, releases and agents into the registry, and starts the background tasks. */
export async function openReleases(options: ReleasesOptions): Promise<Releases> {
  const { store, registry, pipeline, dataDir, env, watch, confined, telemetry } = options;
  const { log } = telemetry;
  const stored = new StoredVersions(options);
  const writer = new RecordStore({ ...options, stored });
  await writer.refresh();

  const shadows = new ShadowRunner(options);
  if (watch && confined) pipeline.observe(shadows.observe);

  const install = async (skill: Skill): Promise<unknown> => {
    const { installDependencies } = await import('../sandbox/dependencies/install.ts');
    return installDependencies(skill, { dataDir, env, confine: confined, admit: options.admit });
  };
  const collectGarbage = async (): Promise<void> => {
    const { records } = await writer.refresh();
    await stored.collect([
      ...referencedVersions(records),
      ...(await retainedByJobs(store)).flatMap(parseLock),
    ]);
    await shadows.expireRuns();
  };
  const onError = (err: unknown): void => log.error({ err }, 'release maintenance failed');
  const stopFunctions: (() => void | Promise<void>)[] = !watch
    ? []
    : [
        installPublishedDependencies(registry, install, log),
        // The signal is faster but can be lost. Polling guarantees that every change is applied.
        store.signals.on(RECORDS_CHANGED, () => void writer.refresh().catch(() => {})),
        runPeriodically(RELEASE_LIMITS.pollMs, () => writer.refresh(), onError),
        runPeriodically(RELEASE_LIMITS.collectEveryMs, collectGarbage, onError),
      ];
  const publishQueue = pLimit(1);

  return {
    versionRetainer: new StoredVersionRetainer(stored, registry),
    writer,
    history: writer.history,
    confined,
    collectGarbage,
    async publish(request) {
      const { publish } = await import('./publish.ts');
      if (publishQueue.pendingCount >= RELEASE_LIMITS.waitingPublishes)
        throw new Failure('OVERLOADED', 'Too many archives are waiting to be checked.');
      const invoke = pipeline.invoke.bind(pipeline);
      return publishQueue(() => publish({ ...options, invoke, install, writer }, request));
    },
    async shadowReport(id) {
      const { catalog } = await writer.draft();
      return shadowReport({ catalog, shadows, confined }, id);
    },
    async close() {
      shadows.stop();
      for (const stop of stopFunctions) await stop();
      await shadows.flushRuns();
    },
  };
}

/**
 * Installs the dependencies of each published version in the background. They may be missing because another
 * replica accepted the upload, or because this data folder is new. Returns a stop function.
 */
function installPublishedDependencies(
  registry: Registry,
  install: (skill: Skill) => Promise<unknown>,
  log: Telemetry['log'],
): () => void {
  const seen = new WeakSet<Skill>();
  const queue = pLimit(1);
  const installNewVersions = (): void => {
    const { versions, stored } = registry.catalog.state;
    for (const record of versions) {
      const skill = record.origin === 'published' && record.status !== 'revoked' ? stored(record) : undefined;
      if (!skill || seen.has(skill)) continue;
      seen.add(skill);
      queue(install, skill).catch((err: unknown) => {
        log.error({ err, skill: skill.id, version: skill.version }, 'installing dependencies failed');
      });
    }
  };
  installNewVersions();
  const unsubscribe = registry.onChange(installNewVersions);
  return () => {
    unsubscribe();
    queue.clearQueue();
  };
}
