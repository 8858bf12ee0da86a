// This must come before anything that loads one of Node's modules.
import './code-cache.ts';
import { pathToFileURL } from 'node:url';
import { parseJson } from '../../core/json.ts';
import { monotonicMs } from '../clock.ts';
import type { HostFrames, RunFrame, WorkerSetup } from '../protocol.ts';
import { capturePrints, currentTask, listen, onReply, originTask, running, send } from './channel.ts';
import { fetchFor } from './fetch.ts';
import { Runner } from './runner.ts';

let runner: Runner;

capturePrints();
// Loads Node's module loader now, so that a spare's first call need not.
void import(pathToFileURL(`${__dirname}/api.js`).href);
globalThis.fetch = (...args) => fetchFor(currentTask(), ...args);
process.on('uncaughtException', (error) => runner.uncaught(error));
process.on('unhandledRejection', (error) => runner.uncaught(error));

listen((type, number, json) => {
  const body: unknown = parseJson(json, Infinity);
  if (type === 'run') runner.accept(number, body as RunFrame);
  else if (type === 'reply') onReply(number, body as HostFrames['reply']);
  else if (type === 'setup') setUp(body as WorkerSetup);
  else {
    send('ack', number, null);
    const task = running.get(number);
    if (task) originTask.run(task, () => (task.abortController ??= new AbortController()).abort());
  }
});

function setUp(setup: WorkerSetup): void {
  send('ready', 0, { clockMs: monotonicMs() });
  Object.assign(process.env, setup.env);
  runner = new Runner(setup);
}
