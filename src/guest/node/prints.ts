import { Writable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import type { LogLevel } from '../protocol.ts';
import { send } from './channel.ts';
import { currentJob, origin } from './job.ts';

/** Sends prints down the channel, where they arrive before their job's answer and under its number. */
export function capturePrints(): void {
  capture('stdout', 1, 'info');
  capture('stderr', 2, 'warn');
}

function capture(name: 'stdout' | 'stderr', fd: number, level: LogLevel): void {
  const decoder = new StringDecoder();
  const stream = new Writable({
    write(chunk: Buffer, _encoding, written): void {
      // A finished call's timer must not print under the next call's id: the first may have been unrecorded.
      send('print', (origin.getStore() ?? currentJob())?.number ?? 0, { level, text: decoder.write(chunk) });
      written();
    },
  });
  // With `fd`, the stream can still be handed to a child process.
  Object.defineProperty(process, name, { value: Object.assign(stream, { fd }), configurable: true });
}
