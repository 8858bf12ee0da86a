// This must come before anything that loads one of Node's modules.
import './v8-flags.ts';
import { parseJson } from '../../core/json.ts';
import { monotonicMs } from '../clock.ts';
import type { HostFrames, RunFrame, WorkerSetup } from '../protocol.ts';
import { capturePrints, currentTask, listen, onReply, originTask, running, send } from './channel.ts';
import { fetchFor } from './fetch.ts';
import { Runner } from './runner.ts';
import { importModule } from './skill-code.ts';

let runner: Runner;

capturePrints();
// Loads Node's module loader now, so that a spare's first call need not.
void importModule(`${__dirname}/api.js`);
globalThis.fetch = (...args) => fetchFor(currentTask(), ...args);
process.on('uncaughtException', (error) => runner.uncaught(error));
process.on('unhandledRejection', (error) => runner.uncaught(error));

listen((type, number, json) => {
  // The host writes an integer as its digits, so only a long run of them needs the slower, exact parser.
  const body: unknown = /\d{16}/.test(json) ? parseJson(json, Infinity) : JSON.parse(json);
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
