import { type DestinationStream, type Logger, pino } from 'pino';
import { Counter, Registry } from 'prom-client';
import type { Call } from './call.ts';
import { catalogueCode, type Failure } from './errors.ts';
import { stringifyJson, wellFormedJson } from './json.ts';
import { createCounter, createHistogram } from './metrics.ts';
import type { Outcome } from './outcome.ts';
import type { Tracing } from './span-exporter.ts';
import { KB, MB } from './units.ts';

/** Each feature registers its own metrics on `metrics`, named `skillhost_…`. */
export interface Telemetry {
  log: Logger;
  metrics: Registry;
}

export function createTelemetry(level: string, logStream: DestinationStream): Telemetry {
  return {
    log: pino({ level, base: undefined, hooks: { streamWrite: wellFormedJson } }, logStream),
    metrics: new Registry(),
  };
}

/** Lines wait here while the reader is slow; past it they are dropped, since calls matter more than their logs. */
const LOG_BUFFER_BYTES = 16 * MB;
const BATCH = { ms: 25, bytes: 256 * KB };

/** Standard output, in batches. Pino's own batching costs more for each line, and hangs at exit if nobody reads. */
export function batchedStdout(): DestinationStream {
  // Not a string: every garbage collection would copy its thousands of pieces.
  const batch = Buffer.allocUnsafe(BATCH.bytes);
  let length = 0;
  const send = (lines: string | Buffer): void =>
    void (process.stdout.writableLength < LOG_BUFFER_BYTES && process.stdout.write(lines));
  const flush = (): void => {
    if (length > 0) send(Buffer.from(batch.subarray(0, length)));
    length = 0;
  };
  process.on('exit', flush);
  return {
    write(line) {
      const mostBytes = 3 * line.length;
      if (length + mostBytes > batch.length) flush();
      if (mostBytes > batch.length) return send(line);
      if (length === 0) setTimeout(flush, BATCH.ms);
      length += batch.write(line, length);
    },
  };
}

/**
 * Writes one line for each call, in the logger's format. It never contains the input or output. Going through pino
 * would add 3% to a small call.
 */
export function createCallLog(
  log: Logger,
  logStream: DestinationStream,
): (call: Call, outcome: Outcome, failure: Failure | undefined) => void {
  const { info, warn, error } = log.levels.values;
  return (call, outcome, failure) => {
    const level = !failure ? info! : failure.code === 'UNEXPECTED_ERROR' ? error! : warn!;
    if (level < log.levelVal) return;
    const { id, parent, purpose, traceparent } = call;
    const { skill, version, execution_ms } = outcome;
    // Messages and stack traces quote values.
    const cause = call.recorded ? failure : undefined;
    const line =
      `{"level":${level},"time":${Date.now()}${member('id', id)}${member('skill', skill)}${member('version', version)}` +
      `${member('code', failure?.code ?? 'OK')},"execution_ms":${execution_ms}${member('caller', call.caller.owner)}` +
      `${member('parent', parent?.id)}${member('purpose', purpose === 'live' ? undefined : purpose)}` +
      `${member('trace_id', traceparent?.slice(3, 35))}${member('error', cause?.message)}${member('detail', cause?.detail)}`;
    logStream.write(`${line},"msg":"call"}\n`);
  };
}

function member(name: string, text: string | undefined): string {
  if (text === undefined) return '';
  return /^[\w.:-]*$/.test(text) ? `,"${name}":"${text}"` : `,"${name}":${stringifyJson(text)}`;
}

export function createCallMetrics(registry: Registry): (outcome: Outcome) => void {
  const registers = [registry];
  const perSkill = (name: string, help: string): Counter =>
    new Counter({ name: `skillhost_${name}_total`, help, labelNames: ['skill'], registers });
  const repairs = perSkill('repairs', 'Repairs made to arguments.');
  const retries = perSkill('retries', 'Attempts after the first.');
  const count = createCounter(registry, {
    name: 'skillhost_invocations_total',
    help: 'Finished calls, by result code.',
    labelNames: ['skill', 'version', 'code'],
  });
  const observeDuration = createHistogram(registry, {
    name: 'skillhost_invocation_duration_seconds',
    help: 'Run time of calls, without the wait in a queue.',
    labelNames: ['skill'],
  });

  return (outcome) => {
    const code = outcome.success ? 'OK' : catalogueCode(outcome.error.code);
    // An unknown name is the caller's choice, so it must not become a label.
    if (outcome.version === undefined) return count('', '', code);
    const { skill, version } = outcome;
    count(skill, version, code);
    if (outcome.execution_ms > 0) observeDuration(outcome.execution_ms / 1000, skill);
    if (outcome.repairs) repairs.inc({ skill }, outcome.repairs.length);
    if (outcome.attempts) retries.inc({ skill }, outcome.attempts - 1);
  };
}

const TRACEPARENT = /^00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}$/;

export function validTraceparent(header: unknown): string | undefined {
  return typeof header === 'string' && TRACEPARENT.test(header) ? header : undefined;
}

/** Loads the OpenTelemetry SDK only when the standard variables ask for an export. */
export async function openTracing(env: NodeJS.ProcessEnv): Promise<Tracing | undefined> {
  const enabled =
    env.OTEL_EXPORTER_OTLP_ENDPOINT || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || env.OTEL_TRACES_EXPORTER;
  if (!enabled || env.OTEL_TRACES_EXPORTER === 'none' || env.OTEL_SDK_DISABLED === 'true') return undefined;
  const { exportSpans } = await import('./span-exporter.ts');
  return exportSpans(env);
}
