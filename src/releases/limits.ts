import { DAY_MS, HOUR_MS, MB } from '../core/units.ts';

export const RELEASE_LIMITS = {
  namedKeys: 1000,
  /** How often each replica polls the database for changes. */
  pollMs: 400,
  /** Attempts of an admin write that conflicts with other replicas' writes. */
  writeAttempts: 50,
  /** Publishes run one at a time. A request is rejected if this many are already queued. */
  waitingPublishes: 16,
  /** How many earlier stable versions are kept for rollback. */
  previousStables: 20,
  /** How often unreferenced stored versions are garbage collected. */
  collectEveryMs: HOUR_MS / 4,
} as const;

export const SHADOW_LIMITS = {
  /** Concurrent runs on one replica. */
  concurrency: 2,
  /** Samples waiting to run, and the total size of their inputs and results. Further samples are dropped. */
  queuedSamples: 256,
  queuedBytes: 16 * MB,
  /** No run starts while more calls than this are in flight and the event loop is busier than this. */
  callsInFlight: 24,
  eventLoopUtilization: 0.5,
  /** How long a sample waits for the load to fall before it is dropped. */
  maxWaitMs: 2000,
  /** The delay before a run, so that the live response is sent first. Also the interval between load checks. */
  delayMs: 10,
  /** Differing fields that are stored for one call, and that are listed in a report. */
  fieldsPerCall: 20,
  fieldsPerReport: 100,
  samplesPerField: 3,
  /** The maximum length of a sampled input or value, and of one key in a field's path. */
  sampleLength: 500,
  keyLength: 64,
  /** The oldest runs are deleted when any of these is exceeded. */
  retention: { ageMs: 14 * DAY_MS, rowsPerSkill: 2000, bytesPerSkill: 8 * MB, bytes: 32 * MB },
} as const;
