/** The worker's end of the protocol: frames, the running tasks, requests to the host, and printed output. */
import { AsyncLocalStorage } from 'node:async_hooks';
import { writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { Writable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { stringifyJson, type Json, type JsonObject } from '../../core/json.ts';
import {
  encodeFrame,
  FrameReader,
  type FrameListener,
  type GuestFrames,
  type HostFrames,
  type LogLevel,
  type RunFrame,
} from '../protocol.ts';
import type { RequestFolder } from './folders.ts';
import { SkillError } from './skill-error.ts';

const DESCRIPTOR = 3;
const READ_BYTES = 64 * 1024;
const FULL_PIPE_PAUSE_MS = 0.1;
const neverSet = new Int32Array(new SharedArrayBuffer(4));
// Saved before a skill's code can replace it.
const exit = process.exit.bind(process);

export function listen(onFrame: FrameListener): void {
  const reader = new FrameReader(onFrame);
  const buffer = Buffer.allocUnsafe(READ_BYTES);
  const callback = (length: number): boolean => (reader.push(buffer, length), true);
  // `onread` bypasses the stream, which is most of a small call's cost until V8 has optimised it.
  const options = { fd: DESCRIPTOR, readable: true, writable: false, onread: { buffer, callback } };
  new Socket(options).on('error', () => exit(0)).on('end', () => exit(0));
}

export function send<Type extends keyof GuestFrames>(
  type: Type,
  task: number,
  body: GuestFrames[Type],
): void {
  sendJson(type, task, stringifyJson(body));
}

/** Blocks until the whole frame is in the pipe. The host relies on this to know that the next task has not started. */
export function sendJson(type: keyof GuestFrames, task: number, json: string): void {
  const frame = encodeFrame(type, task, json);
  let bytes: Buffer | undefined;
  for (let written = 0, length = Buffer.byteLength(frame); written < length;) {
    try {
      const isWhole = written === 0 && length <= READ_BYTES;
      written += isWhole
        ? writeSync(DESCRIPTOR, frame)
        : writeSync(DESCRIPTOR, (bytes ??= Buffer.from(frame)), written);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') exit(1);
      Atomics.wait(neverSet, 0, 0, FULL_PIPE_PAUSE_MS);
    }
  }
}

/** The worker's state for one call. */
export interface RunningTask {
  readonly number: number;
  readonly frame: RunFrame;
  /** With `concurrency` above 1, a call gets one only when it asks for its path. */
  folder: RequestFolder | undefined;
  startedMs: number;
  keep?: Set<string>;
  abortController?: AbortController;
}

export const running = new Map<number, RunningTask>();

/** The task that started the current code. It may have finished already, if the code is a timer that it left. */
export const originTask = new AsyncLocalStorage<RunningTask>();

/** The running task that the current code belongs to. */
export function currentTask(): RunningTask | undefined {
  const task = originTask.getStore();
  if (task && running.has(task.number)) return task;
  // A queue or client that the module created during an earlier call may now be serving this one.
  return running.size === 1 ? running.values().next().value : undefined;
}

const openRequests = new Map<number, { resolve(value: Json): void; reject(error: Error): void }>();
let lastRequestNumber = 0;

/**
 * Maps an error to the number of the request that failed, so that the host can report its own, more detailed,
 * failure.
 */
export const failedRequests = new WeakMap<object, number>();

/** Asks the host to do what the worker is not allowed to: fetch a URL, call a skill or call the model. */
export function requestHost(task: RunningTask | undefined, request: object): Promise<Json> {
  return new Promise((resolve, reject) => {
    if (!task || !running.has(task.number))
      throw new SkillError('fetch, invoke and model work only while a call is running.');
    const number = ++lastRequestNumber;
    send('request', task.number, { number, request: request as JsonObject });
    openRequests.set(number, { resolve, reject });
  });
}

export function onReply(number: number, reply: HostFrames['reply']): void {
  const request = openRequests.get(number);
  openRequests.delete(number);
  if ('value' in reply) return request?.resolve(reply.value);
  const error = new SkillError(reply.error.message, reply.error.code, reply.error.retryable);
  failedRequests.set(error, number);
  request?.reject(error);
}

/** Redirects printed output to the channel, so that it arrives before its task's result and has that task's number. */
export function capturePrints(): void {
  capture('stdout', 1, 'info');
  capture('stderr', 2, 'warn');
}

function capture(name: 'stdout' | 'stderr', fd: number, level: LogLevel): void {
  let stream: Writable | undefined;
  // With `fd`, the stream can still be passed to a child process.
  const get = (): Writable => (stream ??= Object.assign(printStream(level), { fd }));
  Object.defineProperty(process, name, { get, configurable: true });
}

function printStream(level: LogLevel): Writable {
  const decoder = new StringDecoder();
  return new Writable({
    write(chunk: Buffer, _encoding, written): void {
      // Never `currentTask`: a finished call's timer must not print under the id of the call that is running now.
      send('print', originTask.getStore()?.number ?? 0, { level, text: decoder.write(chunk) });
      written();
    },
  });
}
