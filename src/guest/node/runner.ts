import { existsSync, openSync, readSync } from 'node:fs';
import { monotonicMs } from '../clock.ts';
import type { Role, RunFrame, Thrown, WorkerSetup } from '../protocol.ts';
import { originTask, running, send, sendJson, type RunningTask } from './channel.ts';
import { CallContext } from './context.ts';
import { RequestFolders } from './folders.ts';
import {
  describeThrown,
  isThenable,
  loadCode,
  resultFields,
  thrownFields,
  type SkillCode,
} from './skill-code.ts';
import { skipIdleCollection } from './v8-flags.ts';

/** A call that starts this soon after another has ended need not check its folder again. */
const BACK_TO_BACK_MS = 0.05;

/** Runs up to `concurrency` tasks at once. A pipelined task starts only after the previous result has been written. */
export class Runner {
  readonly #setup: WorkerSetup;
  readonly #folders: RequestFolders;
  readonly #waiting: { number: number; frame: RunFrame }[] = [];
  readonly #imports: Partial<Record<Role, Promise<SkillCode>>> = {};
  readonly #loaded: Partial<Record<Role, SkillCode>> = {};
  /** The host has reclaimed the pipelined tasks, so none of them may start. */
  #dropsPipelined = false;
  #mustRestart = false;
  #isStarting = false;
  #lastDoneMs = 0;

  constructor(setup: WorkerSetup) {
    this.#setup = setup;
    this.#folders = new RequestFolders(setup);
    if (!setup.preload) return;
    this.#warmUp();
    // A failed import is reported to the first task.
    this.#import(setup.preload).catch(() => {});
  }

  accept(number: number, frame: RunFrame): void {
    this.#waiting.push({ number, frame });
    this.#startWaiting();
  }

  /** An uncaught error fails only the task that caused it. */
  uncaught(error: unknown): void {
    const task = originTask.getStore();
    const thrown = describeThrown(error);
    if (!task || !running.has(task.number))
      return send('log', 0, { level: 'error', text: `Uncaught: ${thrown.stack ?? thrown.message}\n` });
    this.#mustRestart = true;
    this.#fail(task, thrown);
  }

  /** Runs an empty handler as task 0, which has no result. Compiling this code is most of a first call's time. */
  #warmUp(): void {
    const [cwd, { TMPDIR }] = [process.cwd(), process.env];
    this.#loaded.handler = { run: () => ({}) };
    this.accept(0, { id: '', role: 'handler', input: {}, context: {}, timeLeftMs: null });
    delete this.#loaded.handler;
    // The import must not write to the task's folder, which would be moved aside before the first call.
    process.chdir(cwd);
    process.env.TMPDIR = TMPDIR;
  }

  #startWaiting(): void {
    if (this.#isStarting) return;
    this.#isStarting = true;
    while (running.size < this.#setup.concurrency && this.#waiting.length > 0) {
      const { number, frame } = this.#waiting.shift()!;
      const startedMs = monotonicMs();
      if (frame.startByMs === undefined) this.#dropsPipelined = false;
      else if (this.#dropsPipelined) continue;
      else if (startedMs > frame.startByMs) {
        this.#dropsPipelined = true;
        send('skipped', number, null);
        continue;
      }
      const task: RunningTask = { number, frame, folder: undefined, startedMs };
      if (!this.#acquireFolder(task)) continue;
      running.set(number, task);
      // A synchronous handler's result is sent synchronously, without creating a promise.
      originTask.run(task, () => this.#start(task));
    }
    this.#isStarting = false;
  }

  /** If no folder can be created, for example on a full disk, this fails the task. */
  #acquireFolder(task: RunningTask): boolean {
    const { number, frame, startedMs } = task;
    try {
      if (frame.folder || this.#setup.concurrency === 1)
        task.folder = this.#folders.acquire(frame.folder, startedMs - this.#lastDoneMs < BACK_TO_BACK_MS);
      return true;
    } catch (error) {
      this.#dropsPipelined = true;
      if (number !== 0) send('done', number, { thrown: describeThrown(error), runMs: 0, mustRestart: true });
      return false;
    }
  }

  #start(task: RunningTask): void {
    const code = this.#loaded[task.frame.role];
    if (code) return this.#run(task, code, 0);
    this.#import(task.frame.role).then(
      (imported) => {
        const importMs = monotonicMs() - task.startedMs;
        task.startedMs += importMs;
        this.#run(task, imported, importMs);
      },
      (error) => {
        // Node caches a failed import, so the process must restart, unless its handler has loaded.
        this.#mustRestart ||= !this.#loaded.handler;
        this.#fail(task, { ...describeThrown(error), whileLoading: true });
      },
    );
  }

  #import(role: Role): Promise<SkillCode> {
    return (this.#imports[role] ??= loadCode(role, this.#setup).then((code) => {
      send('loaded', 0, null);
      skipIdleCollection();
      return (this.#loaded[role] = code);
    }));
  }

  #run(task: RunningTask, code: SkillCode, importMs: number): void {
    try {
      const context = new CallContext(task, this.#folders, this.#setup.config, importMs);
      const output = code.run(task.frame.input, context);
      if (!isThenable(output)) return this.#succeed(task, code, output);
      Promise.resolve(output).then(
        (value) => this.#succeed(task, code, value),
        (error) => this.#fail(task, describeThrown(error)),
      );
    } catch (error) {
      this.#fail(task, describeThrown(error));
    }
  }

  #succeed(task: RunningTask, code: SkillCode, output: unknown): void {
    try {
      const fields = resultFields(task, code, output, this.#setup.resultBytes);
      if (typeof fields === 'string') this.#sendDone(task, fields);
      else void fields.then((all) => this.#sendDone(task, all));
    } catch (error) {
      this.#fail(task, describeThrown(error));
    }
  }

  #fail(task: RunningTask, thrown: Thrown): void {
    this.#sendDone(task, thrownFields(thrown));
  }

  #sendDone(task: RunningTask, result: string): void {
    if (!running.delete(task.number)) return;
    const folder = task.folder && this.#folders.release(task.folder, task.keep);
    if (running.size === 0 && !this.#setup.keepsChildren && hasChildren()) this.#mustRestart = true;
    this.#lastDoneMs = monotonicMs();
    let fields = `${result},"runMs":${Math.round((this.#lastDoneMs - task.startedMs) * 100) / 100}`;
    if (folder) fields += `,${JSON.stringify(folder).slice(1, -1)}`;
    if (this.#mustRestart) fields += ',"mustRestart":true';
    if (folder?.used || this.#mustRestart) this.#dropsPipelined = true;
    if (task.number !== 0) sendJson('done', task.number, `{${fields}}`);
    this.#startWaiting();
  }
}

const CHILDREN_FILE = `/proc/self/task/${process.pid}/children`;
const childrenFile = existsSync(CHILDREN_FILE) ? openSync(CHILDREN_FILE, 'r') : undefined;
const firstByte = Buffer.alloc(1);

/** The worker adopts orphans, so this finds every process that a call left running. Without /proc it finds none. */
function hasChildren(): boolean {
  return childrenFile !== undefined && readSync(childrenFile, firstByte, 0, 1, 0) > 0;
}
