import { stringifyJson } from '../../core/json.ts';
import type { Thrown } from '../protocol.ts';
import { send } from './channel.ts';
import type { Job } from './job.ts';
import type { SkillCode } from './skill-code.ts';
import { describeThrown } from './thrown.ts';

const SUMMARY_WAIT_MS = 1000;

/** The fields of an answer that carry a result. It is encoded before `summarize` can change it. */
export function resultFields(
  job: Job,
  code: SkillCode,
  output: unknown,
  limitBytes: number,
): string | Promise<string> {
  const data = encode(output, limitBytes);
  if (data === undefined) return thrownFields({ message: '', cause: 'result-size' });
  if (!code.summarize) return `"data":${data}`;
  return summaryOf(job, code, output, limitBytes).then(
    (summary) => `"data":${data},"summary":${summary ?? 'null'}`,
  );
}

export function thrownFields(thrown: Thrown): string {
  return `"thrown":${stringifyJson(thrown)}`;
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === 'function';
}

/** A summary is a nicety: without one, the result still stands. */
async function summaryOf(
  job: Job,
  code: SkillCode,
  output: unknown,
  limitBytes: number,
): Promise<string | undefined> {
  let timer: NodeJS.Timeout | undefined;
  try {
    const summary = code.summarize!(output);
    if (!isThenable(summary)) return encode(summary, limitBytes);
    const late = new Promise((resolve) => (timer = setTimeout(resolve, SUMMARY_WAIT_MS)));
    return encode(await Promise.race([summary, late]), limitBytes);
  } catch (error) {
    send('log', job.number, { level: 'warn', text: `summarize failed: ${describeThrown(error).message}\n` });
    return undefined;
  } finally {
    clearTimeout(timer);
  }
}

/** Nothing, if it is over the limit. */
function encode(value: unknown, limitBytes: number): string | undefined {
  const json = (stringifyJson(value) as string | undefined) ?? 'null';
  if (json.length * 3 > limitBytes && Buffer.byteLength(json) > limitBytes) return undefined;
  if (json.includes('{}')) refuseEmptied(value);
  return json;
}

/** JSON writes these as `{}`, whatever they hold. */
function refuseEmptied(value: unknown): void {
  if (typeof value !== 'object' || value === null || 'toJSON' in value) return;
  if (value instanceof Map) throw new TypeError('The result holds a Map: use Object.fromEntries(map).');
  if (value instanceof Set) throw new TypeError('The result holds a Set: use [...set].');
  if (value instanceof Promise) throw new TypeError('The result holds a Promise: await it.');
  for (const member of Array.isArray(value) ? value : Object.values(value)) refuseEmptied(member);
}
