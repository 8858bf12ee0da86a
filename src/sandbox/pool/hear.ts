import { cacheSourceBytes } from '../../core/arguments.ts';
import type { GuestFrames } from '../../guest/protocol.ts';
import { readAnswer, readBody, readPrint } from '../frames.ts';
import type { Worker } from './worker.ts';

/** Hands a worker's frame to the part that it concerns. Throws if it is not of the protocol. */
export function hear(worker: Worker, type: string, number: number, json: string, bytes?: Buffer): void {
  const { lineup, conversation } = worker;
  // There is none if the job has ended or was taken back.
  const job = lineup.find(number);
  const known = type as keyof GuestFrames;
  switch (known) {
    case 'done': {
      if (!job) throw new RangeError('an answer to no job');
      const { body, fault } = readBody(json);
      if (bytes) cacheSourceBytes(body, 'data', bytes);
      return worker.answered(job, readAnswer(body), fault);
    }
    case 'print':
    case 'log': {
      const { level, text } = readPrint(readBody(json).body);
      return conversation.print(job, { source: known, level, text });
    }
    case 'progress':
      return job && conversation.progress(job, readBody(json).body);
    case 'ask':
      return void conversation.answer(job, readBody(json));
    case 'skipped':
      return job && lineup.noteDropped();
    case 'heard':
      if (job) job.heard = true;
      return;
    case 'loaded':
      worker.loaded = true;
      return;
    case 'ready':
      return worker.ready(Number(readBody(json).body.clockMs));
    default:
      throw new TypeError('an unknown frame');
  }
}
