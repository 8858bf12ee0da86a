import { Counter } from 'prom-client';
import type { Registry } from '../catalog/registry.ts';
import { type Arguments, argumentsText } from '../core/arguments.ts';
import { type Caller, mayRead } from '../core/call.ts';
import type { ErrorBody } from '../core/errors.ts';
import { type JsonObject, parseJson } from '../core/json.ts';
import type { Failed, Outcome } from '../core/outcome.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { Store } from '../db/store.ts';
import type { InvokeRequest, Observer } from '../invoke/prepared-call.ts';
import { JOURNAL_LIMITS } from '../releases/limits.ts';
import type { Skill } from '../skill/skill.ts';
import { LogBuffer, type LogQuery, LogTable, type Page } from './log.ts';

export interface JournalEntry extends Partial<Received> {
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
  context?: JsonObject;
  files?: { path: string; base64: string }[];
  files_from?: string;
  /** Why there are no `arguments`. */
  omitted?: 'not_recorded' | 'unknown_skill' | 'too_large';
}

export interface JournalQuery extends Omit<LogQuery, 'where'> {
  id?: string;
  skill?: string;
  version?: string;
  code?: string;
  caller?: string;
}

/** Failed calls, with what it takes to run them again. */
export class Journal {
  readonly buffer: LogBuffer<JournalEntry>;
  readonly #log: LogTable<JournalEntry>;
  readonly #registry: Registry;

  constructor(store: Store, registry: Registry, { metrics }: Telemetry) {
    const lost = new Counter({
      name: 'skillhost_journal_dropped_total',
      help: 'Failed calls left out of the journal, in a flood or while the store was unavailable.',
      registers: [metrics],
    });
    this.#log = new LogTable(store, 'journal');
    this.#registry = registry;
    this.buffer = new LogBuffer(this.#log, JOURNAL_LIMITS.retention, (rows) => lost.inc(rows));
  }

  readonly observe: Observer = ({ request, skill, outcome }) => {
    if (outcome.success || !request.call.isTraffic || wasNotTried(outcome)) return;
    const { id, version, error } = outcome;
    // Made-up ids share one quota, or each would get its own.
    const subject = skill || this.#registry.catalog.entries(outcome.skill).length > 0 ? outcome.skill : '';
    const labels = { subject, kind: error.code, version, owner: request.call.caller.owner, call_id: id };
    this.buffer.add(labels, () => this.#describe(request, skill, outcome));
  };

  /** Newest first. */
  async list({ id, skill, version, code, caller, ...page }: JournalQuery): Promise<Page<JournalEntry>> {
    await this.buffer.flush();
    const sinceMs = Math.max(page.sinceMs ?? 0, Date.now() - JOURNAL_LIMITS.retention.ageMs);
    return this.#log.read({
      ...page,
      sinceMs,
      where: { call_id: id, subject: skill, version, kind: code, owner: caller },
    });
  }

  /** A failed call's result, for the caller that made it. */
  async find(
    id: string,
    caller: Caller,
  ): Promise<(Failed & { status: 'failed'; created_at: string }) | undefined> {
    const [entry] = (await this.list({ id, limit: 1 })).entries;
    if (!entry || !mayRead(caller, entry.caller)) return undefined;
    const { skill, version, status, error, execution_ms, at } = entry;
    return { id, skill, version, status, created_at: at, success: false, error, execution_ms };
  }

  #describe(request: InvokeRequest, skill: Skill | undefined, outcome: Failed): JournalEntry {
    const { call } = request;
    const { catalog } = this.#registry;
    const view = request.catalog ?? catalog.viewFor(call.caller);
    // Without a version, the arguments are kept only if no version of the id forbids it.
    const meant = skill ? [skill] : catalog.entries(outcome.skill).map((entry) => entry.skill);
    const isKnown = meant.length > 0 && !meant.includes(undefined);
    const isRecorded = call.recorded && meant.every((one) => !one || view.mayRecord(one));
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
      error: isRecorded ? error : withoutValues(error),
      execution_ms,
      ...(isKnown && isRecorded
        ? inputOf(request)
        : { omitted: isRecorded ? 'unknown_skill' : 'not_recorded' }),
    };
  }
}

/** The call asked for a version that was not there, which says nothing about any skill's code. */
export function foundNoSkill({ error, digest }: JournalEntry): boolean {
  return error.code === 'SKILL_NOT_FOUND' && digest === undefined;
}

function inputOf({ call, arguments: received, files = [], filesFrom }: InvokeRequest): Partial<JournalEntry> {
  const input = receivedOf(received);
  const bytes = files.reduce(
    (sum, { path, content }) => sum + path.length + content.length,
    Buffer.byteLength(input.arguments),
  );
  if (bytes > JOURNAL_LIMITS.inputBytes) return { omitted: 'too_large' };
  return {
    ...input,
    context: Object.keys(call.context).length > 0 ? call.context : undefined,
    files:
      files.length > 0
        ? files.map(({ path, content }) => ({ path, base64: content.toString('base64') }))
        : undefined,
    files_from: filesFrom?.slice(0, 100),
  };
}

/** A message or an issue may quote the input. */
function withoutValues({ code, action, step, outcome_unknown }: ErrorBody): ErrorBody {
  return { code, action, message: 'Not recorded.', step, outcome_unknown };
}

/** A call's arguments in a form that can be run again: the pipeline changes parsed ones in place. */
export interface Received {
  arguments: string;
  /** Another skill passed them, so they are never mended. */
  by_skill?: true;
}

export function receivedOf(received: Arguments): Received {
  return { arguments: argumentsText(received), ...(received.source === 'program' && { by_skill: true }) };
}

export function argumentsOf({ arguments: text, by_skill }: Received): Arguments {
  return by_skill ? { source: 'program', value: parseJson(text) } : { source: 'text', text };
}

/** A call that was turned away or given up says nothing about its skill. */
export function wasNotTried(outcome: Outcome): boolean {
  return !outcome.success && ['OVERLOADED', 'CANCELLED'].includes(outcome.error.code);
}

export function rootCause(error: ErrorBody): ErrorBody {
  return error.cause ? rootCause(error.cause) : error;
}
