import { DAY_MS, GB, KB, MB } from '../core/units.ts';

/** The policy's `workspaces` section can change these. */
export const WORKSPACE_DEFAULTS = {
  /** The longest timeout that a run may ask for. */
  timeoutMs: 600_000,
  memoryBytes: GB,
  sizeBytes: 256 * MB,
  /** Without a run for this long, the process ends. */
  idleMs: 300_000,
  expiresMs: DAY_MS,
  /** Skill calls in one run. */
  calls: 1000,
  perCaller: 1024,
  callerBytes: 4 * GB,
} as const;

export const WORKSPACE_LIMITS = {
  /** The timeout of a run that asks for none. */
  timeoutMs: 120_000,
  /** The worker reports a timeout itself, with the output so far. After this much longer it is killed. */
  timeoutGraceMs: 500,
  /** Files, folders and links. */
  entries: 20_000,
  skills: 100,
  codeChars: MB,
  uploadBytes: 64 * MB,
  /** A caller's workspaces that have a process on one replica. The least recently used one makes room. */
  processesPerCaller: 64,
  /** Requests that wait for their turn in one workspace. */
  waiting: 128,
  /** How long a run waits for another replica to give up the workspace, and how often it asks. */
  handOverMs: 30_000,
  handOverPollMs: 25,
  /** How often a replica checks its processes: the size of their folders, and whether others want them. */
  watchMs: 250,
  idleSizeCheckMs: 2000,
  /** The largest share of time to spend on measuring one folder. */
  sizeCheckShare: 0.05,
  /** The expiry time is stored again once this share of the period has passed, so that most runs write nothing. */
  renewalShare: 0.01,
  sweepMs: 60_000,
  /** For this long, using an expired workspace says that it expired. */
  expiredNoticeMs: 30 * DAY_MS,
} as const;

/** The worker applies these to what the code prints. */
export const OUTPUT_RULES = {
  /** Each of `stdout` and `stderr` is trimmed to this length. */
  outputChars: 12_000,
  /** A run that prints more is stopped. */
  outputBytes: 16 * MB,
  /** The end of what is printed between runs is part of the next result. */
  backgroundBytes: 8 * KB,
  /** Where the whole of the latest trimmed outputs is kept, and how many. Together they have at most twice `outputBytes`. */
  outputFolder: '.skillhost/output',
  outputFiles: 10,
} as const;
