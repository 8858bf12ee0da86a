import { parseJson } from '../../core/json.ts';
import { monotonicMs } from '../clock.ts';
import type { HostFrames, RunFrame, WorkerSetup } from '../protocol.ts';
import { listen, send } from './channel.ts';
import { fetchFor } from './fetch.ts';
import { currentJob, running } from './job.ts';
import { capturePrints } from './prints.ts';
import { takeReply } from './questions.ts';
import { Runner } from './runner.ts';

let runner: Runner;

capturePrints();
globalThis.fetch = (...parts) => fetchFor(currentJob(), ...parts);
process.on('uncaughtException', (error) => runner.uncaught(error));
process.on('unhandledRejection', (error) => runner.uncaught(error));

listen((type, number, json) => {
  const body: unknown = parseJson(json, Infinity);
  if (type === 'run') runner.accept(number, body as RunFrame);
  else if (type === 'reply') takeReply(number, body as HostFrames['reply']);
  else if (type === 'setup') runner = new Runner(body as WorkerSetup);
  else {
    send('heard', number, null);
    const job = running.get(number);
    if (job) (job.aborter ??= new AbortController()).abort();
  }
});
send('ready', 0, { clockMs: monotonicMs() });
