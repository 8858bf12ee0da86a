/** How any Node process in a workspace calls skills and fetches URLs. The Python `supervisor.py` has the protocol. */
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { appendFileSync, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { type Json, parseJson, stringifyJson } from '../../core/json.ts';
import { encodeFrame, FrameReader, type HostFrames } from '../protocol.ts';
import { SkillError } from './skill-error.ts';

type SkillFunctions = Record<string, (input?: object) => Promise<Json>>;

/** `await skills.NAME(input)` returns the skill's data, or throws a `SkillError`. */
export const skills = new Proxy<SkillFunctions>(
  {},
  {
    // With a `then`, the object would pass for a promise.
    get: (_target, ref) =>
      typeof ref === 'string' && ref !== 'then'
        ? (input: object = {}) => requestHost({ type: 'invoke', ref, input })
        : undefined,
  },
);

const waiting = new Map<number, (reply: HostFrames['reply']) => void>();
let connection: { requests: Socket; replies: Socket } | undefined;
let lastId = 0;

export async function requestHost(request: object): Promise<Json> {
  const { requests, replies } = (connection ??= connect());
  const id = ++lastId;
  requests.write(encodeFrame('request', id, stringifyJson(request)));
  // The connection keeps the process alive only while it waits for a reply.
  replies.ref();
  const reply = await new Promise<HostFrames['reply']>((resolve) => waiting.set(id, resolve));
  waiting.delete(id);
  if (waiting.size === 0) replies.unref();
  if ('value' in reply) return reply.value;
  throw new SkillError(reply.error.message, reply.error.code, reply.error.retryable);
}

function connect(): NonNullable<typeof connection> {
  const listener = process.env.SKILLHOST_CONNECT!;
  const name = `${listener}-${randomUUID()}`;
  execFileSync('mkfifo', [`${name}.requests`, `${name}.replies`]);
  const requests = new Socket({ fd: openSync(`${name}.requests`, 'r+'), readable: false });
  const replies = new Socket({ fd: openSync(`${name}.replies`, 'r+'), writable: false });
  appendFileSync(listener, `${name}\n`);
  const reader = new FrameReader((_type, id, json) =>
    waiting.get(id)?.(parseJson(json, Infinity) as HostFrames['reply']),
  );
  replies.on('data', (chunk: Buffer) => reader.push(chunk));
  return { requests, replies };
}
