import { Redaction } from '../auth/redaction.ts';
import { argumentsText } from '../core/arguments.ts';
import type { Call } from '../core/call.ts';
import type { Effect, ErrorBody } from '../core/errors.ts';
import { excessByOwner } from '../core/fair-share.ts';
import { type Json, type JsonObject, parseJson, stringifyJson } from '../core/json.ts';
import type { Outcome, OutputFile, Repair, StepReport } from '../core/outcome.ts';
import { KB, MB } from '../core/units.ts';
import type { FinishedCall, Observer } from '../invoke/prepared-call.ts';
import { remainingChars } from '../llm/trim.ts';
import { shorten } from '../schema/values.ts';
import type { Skill } from '../skill/skill.ts';
import { type JournalEntry, lastLogLines, parseInput, redactError, type StoredLogLine } from './journal.ts';

export const RECENT_CALL_LIMITS = {
  /** Of all records. Each counts as at least `smallestBytes`, so there are at most 2,048. */
  bytes: 16 * MB,
  smallestBytes: 8 * KB,
  /** Records are built in one batch this often, and before each read. */
  batchMs: 1000,
  /** A batch takes the first calls to finish. Callers share it equally, and each gets at least `batchCallsPerCaller`. */
  batchCalls: 200,
  batchCallsPerCaller: 10,
  /** The JSON of an input or output. A larger one is left out. */
  valueChars: 16_000,
  /** The sub-calls in one record. Those that fail are kept up to twice this number. */
  subCalls: 100,
  /** The log lines and stack traces of one record, with its sub-calls. */
  textChars: 32_000,
} as const;

/** Building a whole batch at once would delay the calls in flight by several times their run time. */
const RECORDS_PER_SLICE = 10;

export interface CallSummary {
  id: string;
  skill: string;
  version?: string;
  caller: string;
  status: 'succeeded' | 'failed';
  code?: string;
  /** When it ended. */
  at: string;
  execution_ms: number;
  job?: true;
}

/** The call itself or one of its sub-calls. Times count from the start of the whole call. */
export interface Span {
  id: string;
  parent_id?: string;
  skill: string;
  version?: string;
  start_ms: number;
  queued_ms: number;
  execution_ms: number;
  attempts?: number;
  error?: ErrorBody;
  stack?: string;
  repairs?: Repair[];
  steps?: StepReport[];
  logs?: StoredLogLine[];
}

export interface CallRecord extends CallSummary {
  /** The call itself, then its sub-calls in the order in which they began. */
  timeline: Span[];
  /** Some sub-calls or log lines were left out. */
  truncated?: true;
  effects?: readonly Effect[];
  input?: Json;
  context?: JsonObject;
  output?: Json;
  input_files?: string[];
  files?: OutputFile[];
  redacted?: string[];
  /** Why `input` or `output` is absent. */
  omitted?: JournalEntry['omitted'];
}

interface CallQuery {
  /** Also matches a call that had this skill as a step. */
  skill?: string;
  caller?: string;
  status?: CallSummary['status'];
  limit: number;
  cursor?: string;
}

/** References to a finished call's parts. Taking them is all that happens on the call's path. */
interface Snapshot {
  seq: number;
  endedAt: number;
  call: Call;
  skill: Skill | undefined;
  outcome: Outcome;
  stack: string | undefined;
  input: Json | undefined;
  inputFiles: string[] | undefined;
  omitted: CallRecord['omitted'];
  subCalls: SubCalls | undefined;
}

interface SubCalls {
  snapshots: Snapshot[];
  recorded: boolean;
  truncated?: true;
}

interface StoredCall {
  seq: number;
  summary: CallSummary;
  skills: string[];
  record: string;
  bytes: number;
}

/** The latest calls of this process, successes too. They are only in memory. */
export class RecentCalls {
  /** By caller. Failures queue apart, so that a flood of successes cannot evict them. */
  readonly #pending = { succeeded: new Map<string, Snapshot[]>(), failed: new Map<string, Snapshot[]>() };
  readonly #stored = new Map<string, StoredCall[]>();
  readonly #subCalls = new WeakMap<Call, SubCalls>();
  /** The calls that a batch has taken, and whose records are yet to be built. */
  readonly #taken: { key: string; snapshot: Snapshot }[] = [];
  #seq = 0;
  #timer: NodeJS.Timeout | undefined;

  readonly observe: Observer = (finished) => {
    const { call } = finished.request;
    if (!call.isTraffic) return;
    if (call.parent) return this.#addSubCall(finished);
    const queues = finished.outcome.success ? this.#pending.succeeded : this.#pending.failed;
    let queue = queues.get(call.caller.owner);
    if (!queue) queues.set(call.caller.owner, (queue = []));
    // Keeping the newest instead would make each garbage collection copy a whole batch of calls.
    if (queue.length >= shareOfBatch(queues.size)) return;
    queue.push(snapshotOf(finished, ++this.#seq, this.#subCalls.get(call)));
    this.#timer ??= setTimeout(
      () => this.#storePending(RECORDS_PER_SLICE),
      RECENT_CALL_LIMITS.batchMs,
    ).unref();
  };

  /** Newest first. */
  list({ skill, caller, status, limit, cursor }: CallQuery): {
    calls: CallSummary[];
    next_cursor: string | null;
  } {
    const matches = this.#all()
      .filter(
        ({ seq, summary, skills }) =>
          seq < Number(cursor ?? Infinity) &&
          (skill === undefined || skills.includes(skill)) &&
          (caller === undefined || summary.caller === caller) &&
          (status === undefined || summary.status === status),
      )
      .sort((a, b) => b.seq - a.seq);
    const page = matches.slice(0, limit);
    return {
      calls: page.map(({ summary }) => summary),
      next_cursor: matches.length > limit ? String(page.at(-1)?.seq) : null,
    };
  }

  find(id: string): CallRecord | undefined {
    const found = this.#all().findLast(({ summary }) => summary.id === id);
    return found && (parseJson(found.record, Infinity) as unknown as CallRecord);
  }

  #all(): StoredCall[] {
    this.#storePending();
    return [...this.#stored.values()].flat();
  }

  #addSubCall(finished: FinishedCall): void {
    const { call } = finished.request;
    let subCalls = this.#subCalls.get(call.root);
    if (!subCalls) this.#subCalls.set(call.root, (subCalls = { snapshots: [], recorded: true }));
    subCalls.recorded &&= call.recorded;
    const room = RECENT_CALL_LIMITS.subCalls * (finished.outcome.success ? 1 : 2);
    if (subCalls.snapshots.length < room) subCalls.snapshots.push(snapshotOf(finished, 0, undefined));
    else subCalls.truncated = true;
  }

  #storePending(perSlice = Infinity): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    // An earlier batch is finished first, so that batches cannot pile up.
    this.#storeTaken(Infinity);
    for (const [status, queues] of Object.entries(this.#pending)) {
      const share = shareOfBatch(queues.size);
      for (const [owner, queue] of queues)
        for (const snapshot of queue.slice(0, share))
          this.#taken.push({ key: `${status} ${owner}`, snapshot });
      queues.clear();
    }
    this.#storeTaken(perSlice);
  }

  #storeTaken(perSlice: number): void {
    if (this.#taken.length === 0) return;
    for (const { key, snapshot } of this.#taken.splice(0, perSlice)) {
      const summary = summaryOf(snapshot);
      const details = detailsOf(snapshot);
      const record = stringifyJson({ ...summary, ...details });
      const skills = [...new Set(details.timeline.map((span) => span.skill))];
      // One character outside Latin-1 makes V8 use two bytes for all of them.
      const bytes = Math.max(RECENT_CALL_LIMITS.smallestBytes, 2 * record.length);
      const stored = this.#stored.get(key) ?? [];
      this.#stored.set(key, stored);
      stored.push({ seq: snapshot.seq, summary, skills, record, bytes });
    }
    if (this.#taken.length > 0) setImmediate(() => this.#storeTaken(perSlice));
    else this.#evict();
  }

  #evict(): void {
    const usage = [...this.#stored].map(
      ([key, calls]) => [key, calls.reduce((sum, { bytes }) => sum + bytes, 0)] as const,
    );
    for (const [key, excess] of excessByOwner(new Map(usage), RECENT_CALL_LIMITS.bytes)) {
      const calls = this.#stored.get(key) ?? [];
      for (let freed = 0; freed < excess;) freed += calls.shift()?.bytes ?? Infinity;
      if (calls.length === 0) this.#stored.delete(key);
    }
  }
}

/** The record of a failed call that only the journal has: it is old, a sub-call, or from another replica. */
export function recordOfJournalEntry(entry: JournalEntry): CallRecord {
  const {
    id,
    parent_id,
    skill,
    version,
    caller,
    status,
    error,
    at,
    execution_ms,
    context,
    redacted,
    omitted,
    stack,
    logs,
  } = entry;
  return {
    ...{ id, skill, version, caller, status, code: error.code, at, execution_ms, context, redacted, omitted },
    timeline: [
      { id, parent_id, skill, version, start_ms: 0, queued_ms: 0, execution_ms, error, stack, logs },
    ],
    effects: error.effects,
    input: entry.arguments && parseInput(entry.arguments),
    input_files: entry.files?.map(({ path }) => path),
  };
}

function shareOfBatch(callers: number): number {
  const { batchCalls, batchCallsPerCaller } = RECENT_CALL_LIMITS;
  return Math.max(batchCallsPerCaller, Math.floor(batchCalls / callers));
}

function snapshotOf(finished: FinishedCall, seq: number, subCalls: SubCalls | undefined): Snapshot {
  const { request, prepared, skill, failure } = finished;
  const { call, files } = request;
  let { outcome } = finished;
  let input: Json | undefined;
  let omitted: Snapshot['omitted'];
  if (!call.recorded || subCalls?.recorded === false) omitted = 'not_recorded';
  else if (!skill) omitted = 'unknown_skill';
  else {
    input = prepared ? prepared.input : argumentsText(request.arguments);
    if (!fits(input)) omitted = 'too_large';
    // A large input is kept until the batch only if it is needed to find its credentials in other text.
    if (omitted && !call.logs && !outcome.repairs) input = undefined;
  }
  const hidesOutput =
    outcome.success && (omitted !== undefined || call.parent !== undefined || !fits(outcome.data));
  if (outcome.success && hidesOutput) outcome = { ...outcome, data: NO_OUTPUT, model_output: undefined };
  const inputFiles = files?.length ? files.map(({ path }) => path) : undefined;
  return {
    seq,
    endedAt: Date.now(),
    call,
    skill,
    outcome,
    stack: failure?.detail,
    input,
    inputFiles,
    omitted,
    subCalls,
  };
}

/** Replaces an output that is left out, so that its memory is freed at once. It is compared by identity. */
const NO_OUTPUT: Json = {};

function fits(value: Json): boolean {
  return remainingChars(value, RECENT_CALL_LIMITS.valueChars) >= 0;
}

function summaryOf({ call, outcome, endedAt }: Snapshot): CallSummary {
  const { id, skill, version, execution_ms } = outcome;
  return {
    id,
    skill,
    version,
    caller: call.caller.owner,
    status: outcome.success ? 'succeeded' : 'failed',
    code: outcome.success ? undefined : outcome.error.code,
    at: new Date(endedAt).toISOString(),
    execution_ms,
    job: call.purpose === 'job' || undefined,
  };
}

function detailsOf(root: Snapshot): Omit<CallRecord, keyof CallSummary> {
  const { call, outcome, input, omitted, subCalls } = root;
  const snapshots = [
    root,
    ...(subCalls?.snapshots ?? []).toSorted((a, b) => a.call.createdAt - b.call.createdAt),
  ];
  if (omitted === 'not_recorded')
    return { timeline: snapshots.map((each) => spanOf(each, call)), truncated: subCalls?.truncated, omitted };

  const output = outcome.success && outcome.data !== NO_OUTPUT ? outcome.data : undefined;
  const schemas = [...new Set(snapshots.map(({ skill }) => skill))].flatMap((skill) => [
    skill?.inputSchema,
    skill?.outputSchema,
  ]);
  const maskedValues = [...new Set(snapshots.flatMap((each) => each.call.maskedValues))];
  const redaction = new Redaction({ maskedValues }, schemas);
  redaction.learn(...snapshots.map((each) => each.input ?? null), call.context, output ?? null);
  const shownInput = omitted || input === undefined ? undefined : redaction.redact(input, '/input');
  const values = {
    input: typeof shownInput === 'string' ? parseInput(shownInput) : shownInput,
    // Like the input, the context is left out if the skill is unknown: it may have `record: false`.
    context:
      !omitted && Object.keys(call.context).length > 0
        ? redaction.redact(call.context, '/context')
        : undefined,
    output: output && redaction.redact(output, '/output'),
  };
  let room: number = RECENT_CALL_LIMITS.textChars;
  const timeline = snapshots.map((snapshot): Span => {
    const { outcome, stack } = snapshot;
    const span = spanOf(snapshot, call);
    const shownStack = stack && room > 0 ? shorten(redaction.redactText(stack), room) : undefined;
    room -= shownStack?.length ?? 0;
    const logs = lastLogLines(snapshot.call, room, redaction, call.createdAt);
    for (const { message } of snapshot.call.logs ?? []) room -= message.length;
    return {
      ...span,
      error: outcome.success ? undefined : outcome.error,
      stack: shownStack,
      repairs: outcome.repairs?.map(({ path, message }) => ({
        path,
        message: redaction.redactText(message),
      })),
      logs,
    };
  });
  return {
    timeline,
    truncated: subCalls?.truncated ?? (room < 0 || undefined),
    effects: call.effects?.entries.length ? call.effects.entries : undefined,
    ...values,
    input_files: root.inputFiles,
    files: outcome.success ? outcome.files : undefined,
    redacted: redaction.paths.length > 0 ? redaction.paths : undefined,
    omitted: omitted ?? (outcome.success && output === undefined ? 'too_large' : undefined),
  };
}

/** The part of a span that has none of the call's values. */
function spanOf({ call, outcome }: Snapshot, root: Call): Span {
  const { id, skill, version, execution_ms, attempts, steps } = outcome;
  return {
    id,
    parent_id: call.parent?.id,
    skill,
    version,
    start_ms: msSince(root, call.createdAt),
    queued_ms: msSince(call, call.startedAt ?? call.createdAt),
    execution_ms,
    attempts,
    error: outcome.success ? undefined : redactError(outcome.error),
    steps: steps?.slice(0, RECENT_CALL_LIMITS.subCalls),
  };
}

function msSince({ createdAt }: Call, time: number): number {
  return Math.round((time - createdAt) * 100) / 100;
}
