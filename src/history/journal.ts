import { Counter } from 'prom-client';
import { Redaction } from '../auth/redaction.ts';
import type { Registry } from '../catalog/registry.ts';
import { type Arguments, argumentsText } from '../core/arguments.ts';
import { type Call, type Caller, type LogLine, mayRead } from '../core/call.ts';
import type { ErrorBody } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, parseDocument, parseJson } from '../core/json.ts';
import type { Failed, Outcome } from '../core/outcome.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { DAY_MS, KB, MB } from '../core/units.ts';
import { runPeriodically } from '../db/outages.ts';
import type { Store } from '../db/store.ts';
import type { FinishedCall, InvokeRequest, Observer } from '../invoke/prepared-call.ts';
import { headOf } from '../schema/values.ts';
import type { Skill } from '../skill/skill.ts';
import { LOG_LIMITS, LogBuffer, type LogQuery, LogTable, type Page } from './log.ts';

export const JOURNAL_LIMITS = {
  /** The arguments and files of one call. A larger call is recorded without them. */
  inputBytes: 256 * KB,
  /** The last lines that the call printed. */
  logChars: 8000,
  /** Past a size, the callers that use the most lose their oldest entries. */
  retention: { ageMs: 14 * DAY_MS, rowsPerSkill: 1000, bytesPerSkill: 16 * MB, bytes: 64 * MB },
  /** Concurrent calls in one replay. */
  replayConcurrency: 4,
} as const;

/** A call's original arguments as text. Parsed arguments cannot be reused: the pipeline modifies them in place. */
interface SerializedArguments {
  arguments: string;
  /** Another skill passed the arguments, so they are never repaired. */
  by_skill?: true;
}

/** Its time counts from the start of the call. */
export type StoredLogLine = Omit<LogLine, 'at'> & { at_ms: number };

export interface JournalEntry extends Partial<SerializedArguments> {
  id: string;
  parent_id?: string;
  at: string;
  skill: string;
  version?: string;
  digest?: string;
  /** `local`, `api`, `admin` or `agent:NAME`. */
  caller: string;
  status: 'failed';
  error: ErrorBody;
  execution_ms: number;
  stack?: string;
  logs?: StoredLogLine[];
  context?: JsonObject;
  files?: { path: string; base64: string }[];
  files_from?: string;
  /** Where credentials were removed, as JSON Pointers into this entry. */
  redacted?: string[];
  /** The call had `secrets`, which are never recorded. */
  had_secrets?: true;
  /** Why `arguments` is absent. */
  omitted?: 'not_recorded' | 'unknown_skill' | 'too_large';
}

export interface JournalQuery extends Omit<LogQuery, 'where'> {
  id?: string;
  skill?: string;
  version?: string;
  code?: string;
  caller?: string;
}

interface JournalOptions {
  store: Store;
  registry: Registry;
  telemetry: Telemetry;
}

/** Records failed calls, with the data needed to replay them. */
export class Journal {
  readonly #table: LogTable<JournalEntry>;
  readonly #buffer: LogBuffer<JournalEntry>;
  readonly #registry: Registry;
  readonly #stopExpiry: () => Promise<void>;

  constructor({ store, registry, telemetry }: JournalOptions) {
    const dropped = new Counter({
      name: 'skillhost_journal_dropped_total',
      help: 'Failed calls that were not written to the journal, because its buffer was full or the store was unavailable.',
      registers: [telemetry.metrics],
    });
    this.#table = new LogTable(store, 'journal');
    this.#buffer = new LogBuffer(this.#table, JOURNAL_LIMITS.retention, (rows) => dropped.inc(rows));
    this.#registry = registry;
    this.#stopExpiry = runPeriodically(
      LOG_LIMITS.expireEveryMs,
      () => this.#buffer.expire(),
      (err) => telemetry.log.error({ err }, 'pruning the journal failed'),
    );
  }

  readonly observe: Observer = (finished) => {
    const { request, skill, outcome } = finished;
    if (outcome.success || !request.call.isTraffic || wasShedOrCancelled(outcome)) return;
    const { id, version, error } = outcome;
    // Unknown ids share one quota. Otherwise a caller could get a new quota for each id that it invents.
    const subject = skill || this.#registry.catalog.entries(outcome.skill).length > 0 ? outcome.skill : '';
    const labels = { subject, kind: error.code, version, owner: request.call.caller.owner, call_id: id };
    this.#buffer.add(labels, () => this.#createEntry(finished, outcome));
  };

  /** Newest first. */
  async list({ id, skill, version, code, caller, ...page }: JournalQuery): Promise<Page<JournalEntry>> {
    await this.#buffer.flush();
    const sinceMs = Math.max(page.sinceMs ?? 0, Date.now() - JOURNAL_LIMITS.retention.ageMs);
    return this.#table.read({
      ...page,
      sinceMs,
      where: { call_id: id, subject: skill, version, kind: code, owner: caller },
    });
  }

  /** Returns a failed call's result, if `caller` may read it. */
  async find(
    id: string,
    caller: Caller,
  ): Promise<(Failed & { status: 'failed'; created_at: string }) | undefined> {
    const [entry] = (await this.list({ id, limit: 1 })).entries;
    if (!entry || !mayRead(caller, entry.caller)) return undefined;
    const { skill, version, status, error, execution_ms, at } = entry;
    return { id, skill, version, status, created_at: at, success: false, error, execution_ms };
  }

  /** Call this after the last call has finished, and before the store closes. */
  async close(): Promise<void> {
    await this.#stopExpiry();
    await this.#buffer.flush();
  }

  #createEntry({ request, skill, failure }: FinishedCall, outcome: Failed): JournalEntry {
    const { call } = request;
    const { catalog } = this.#registry;
    const view = request.catalog ?? catalog.viewFor(call.caller);
    // If no version was resolved, the arguments are recorded only when every version of the id allows it.
    const candidates = skill ? [skill] : catalog.entries(outcome.skill).map((entry) => entry.skill);
    const isKnown = candidates.length > 0 && !candidates.includes(undefined);
    const mayRecord = call.recorded && candidates.every((each) => !each || view.mayRecord(each));
    const { id, version, execution_ms, error } = outcome;
    return {
      id,
      parent_id: call.parent?.id,
      at: new Date().toISOString(),
      skill: outcome.skill,
      version,
      digest: skill?.digest,
      caller: call.caller.owner,
      status: 'failed',
      error: mayRecord ? error : redactError(error),
      execution_ms,
      ...(isKnown && mayRecord
        ? serializeCall(request, candidates, failure?.detail)
        : { omitted: mayRecord ? 'unknown_skill' : 'not_recorded' }),
    };
  }
}

export function serializeArguments(original: Arguments): SerializedArguments {
  return { arguments: argumentsText(original), ...(original.source === 'program' && { by_skill: true }) };
}

export function deserializeArguments({ arguments: text, by_skill }: SerializedArguments): Arguments {
  return by_skill ? { source: 'program', value: parseJson(text) } : { source: 'text', text };
}

/** Anything other than a single valid JSON object stays a string, exactly as the model wrote it. */
export function parseInput(text: string): Json {
  try {
    const { value, repeatsKey, losesFraction } = parseDocument(text);
    return isJsonObject(value) && !repeatsKey && !losesFraction ? value : text;
  } catch {
    return text;
  }
}

/** Such an outcome reflects the service's load or the caller's choice, not the skill's behaviour. */
export function wasShedOrCancelled(outcome: Outcome): boolean {
  return !outcome.success && ['OVERLOADED', 'CANCELLED'].includes(outcome.error.code);
}

/** Whether the requested version did not exist, so that no skill code was involved. */
export function isUnresolved({ error, digest }: JournalEntry): boolean {
  return error.code === 'SKILL_NOT_FOUND' && digest === undefined;
}

export function rootCause(error: ErrorBody): ErrorBody {
  return error.cause ? rootCause(error.cause) : error;
}

/** The last lines that fit in `chars`: they are the nearest to a failure. */
export function lastLogLines(
  call: Call,
  chars: number,
  redaction: Redaction,
  start = call.createdAt,
): StoredLogLine[] | undefined {
  return call.logs
    ?.toReversed()
    .filter(({ message }) => (chars -= message.length) >= 0)
    .map(({ at, level, message }) => ({
      at_ms: Math.round((at - start) * 100) / 100,
      level,
      message: redaction.redactText(message),
    }))
    .reverse();
}

function serializeCall(
  request: InvokeRequest,
  skills: (Skill | undefined)[],
  stack: string | undefined,
): Partial<JournalEntry> {
  const { call, files = [], filesFrom } = request;
  const input = serializeArguments(request.arguments);
  const bytes = files.reduce(
    (sum, { path, content }) => sum + path.length + content.length,
    Buffer.byteLength(input.arguments),
  );
  const redaction = new Redaction(
    call,
    skills.map((skill) => skill?.inputSchema),
  );
  redaction.learn(input.arguments, call.context);
  const output = {
    stack: stack && redaction.redactText(stack),
    logs: lastLogLines(call, JOURNAL_LIMITS.logChars, redaction),
  };
  if (bytes > JOURNAL_LIMITS.inputBytes) return { ...output, omitted: 'too_large' };
  const storedFiles = files.map(({ path, content }, index) => ({
    path,
    base64: redaction.redactFile(content, `/files/${index}`).toString('base64'),
  }));
  return {
    ...output,
    ...input,
    arguments: redaction.redact(input.arguments, '/arguments'),
    context: Object.keys(call.context).length > 0 ? redaction.redact(call.context, '/context') : undefined,
    files: files.length > 0 ? storedFiles : undefined,
    files_from: filesFrom && headOf(filesFrom, 100),
    redacted: redaction.paths.length > 0 ? redaction.paths : undefined,
    had_secrets: call.secrets && true,
  };
}

/** Removes the message and the issues, which may quote the input. */
export function redactError({ code, action, step, outcome_unknown }: ErrorBody): ErrorBody {
  return { code, action, message: 'Not recorded.', step, outcome_unknown };
}
