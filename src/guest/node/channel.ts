import { writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { stringifyJson } from '../../core/json.ts';
import { encodeFrame, type FrameListener, FrameReader, type GuestFrames } from '../protocol.ts';

const DESCRIPTOR = 3;
const FULL_PIPE_PAUSE_MS = 0.1;
const neverSet = new Int32Array(new SharedArrayBuffer(4));
// Taken before a skill's code can replace it.
const exit = process.exit.bind(process);

export function listen(onFrame: FrameListener): void {
  const reader = new FrameReader(onFrame);
  new Socket({ fd: DESCRIPTOR, readable: true, writable: false })
    .on('data', (chunk) => reader.push(chunk))
    .on('error', () => exit(0))
    .on('end', () => exit(0));
}

export function send<Type extends keyof GuestFrames>(type: Type, job: number, body: GuestFrames[Type]): void {
  sendJson(type, job, stringifyJson(body));
}

/** Returns once the whole frame is in the pipe: the host's proof that a job never started rests on it. */
export function sendJson(type: keyof GuestFrames, job: number, json: string): void {
  const bytes = Buffer.from(encodeFrame(type, job, json));
  for (let written = 0; written < bytes.length;) {
    try {
      written += writeSync(DESCRIPTOR, bytes, written);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') exit(1);
      Atomics.wait(neverSet, 0, 0, FULL_PIPE_PAUSE_MS);
    }
  }
}
