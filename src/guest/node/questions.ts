import type { Json, JsonObject } from '../../core/json.ts';
import type { HostFrames } from '../protocol.ts';
import { send } from './channel.ts';
import { running, type Job } from './job.ts';
import { SkillError } from './skill-error.ts';

const waiting = new Map<number, (reply: HostFrames['reply']) => void>();
let lastNumber = 0;

/** The question that each failed reply answered, so that the host can pass on its own, fuller, failure. */
export const failedReplies = new WeakMap<object, number>();

/** Has the host do what the worker may not: fetch, call a skill, ask the model. */
export async function ask(job: Job | undefined, request: object): Promise<Json> {
  if (!job || !running.has(job.number))
    throw new SkillError('fetch, invoke and model work only while a call is running.');
  const number = ++lastNumber;
  send('ask', job.number, { number, request: request as JsonObject });
  const reply = await new Promise<HostFrames['reply']>((resolve) => waiting.set(number, resolve));
  if ('value' in reply) return reply.value;
  const error = new SkillError(reply.error.message, reply.error.code, reply.error.retryable);
  failedReplies.set(error, number);
  throw error;
}

export function takeReply(number: number, reply: HostFrames['reply']): void {
  waiting.get(number)?.(reply);
  waiting.delete(number);
}
