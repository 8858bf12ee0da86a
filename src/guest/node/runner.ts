import { monotonicMs } from '../clock.ts';
import type { Role, RunFrame, WorkerSetup, Thrown } from '../protocol.ts';
import { send, sendJson } from './channel.ts';
import { hasChildren } from './children.ts';
import { CallContext } from './context.ts';
import { Folders } from './folders.ts';
import { origin, running, type Job } from './job.ts';
import { isThenable, resultFields, thrownFields } from './results.ts';
import { loadCode, type SkillCode } from './skill-code.ts';
import { describeThrown } from './thrown.ts';

/** Runs jobs, as many at once as `concurrency` allows, and takes a waiting one only once an answer is out. */
export class Runner {
  readonly #setup: WorkerSetup;
  readonly #folders: Folders;
  readonly #waiting: { number: number; order: RunFrame }[] = [];
  readonly #imports: Partial<Record<Role, Promise<SkillCode>>> = {};
  readonly #loaded: Partial<Record<Role, SkillCode>> = {};
  /** The host has taken back the jobs that it sent to wait, so none of them may start. */
  #dropsWaiting = false;
  #spoiled = false;

  constructor(setup: WorkerSetup) {
    this.#setup = setup;
    this.#folders = new Folders(setup);
    // A failed import is reported to the first job.
    if (setup.preload) this.#import(setup.preload).catch(() => {});
  }

  accept(number: number, order: RunFrame): void {
    this.#waiting.push({ number, order });
    this.#advance();
  }

  /** An error that no `catch` saw. It fails the job that it came from, and no other. */
  uncaught(error: unknown): void {
    const job = origin.getStore();
    const thrown = describeThrown(error);
    if (!job || !running.has(job.number))
      return send('log', 0, { level: 'error', text: `Uncaught: ${thrown.stack ?? thrown.message}\n` });
    this.#spoiled = true;
    this.#fail(job, thrown);
  }

  #advance(): void {
    while (running.size < this.#setup.concurrency && this.#waiting.length > 0) {
      const { number, order } = this.#waiting.shift()!;
      const startedMs = monotonicMs();
      if (order.startByMs === undefined) this.#dropsWaiting = false;
      else if (this.#dropsWaiting) continue;
      else if (startedMs > order.startByMs) {
        this.#dropsWaiting = true;
        send('skipped', number, null);
        continue;
      }
      const workdir = this.#takeFolder(number, order);
      if (!workdir) continue;
      const job: Job = { number, order, workdir, startedMs };
      running.set(number, job);
      // A handler that returns at once is answered at once, with no promise made.
      const pending = origin.run(job, () => this.#start(job));
      void pending?.then(() => this.#advance());
    }
  }

  /** Without a folder, on a full disk say, the job is answered here. */
  #takeFolder(number: number, order: RunFrame): string | undefined {
    try {
      return this.#folders.take(order.folder);
    } catch (error) {
      this.#dropsWaiting = true;
      send('done', number, { thrown: describeThrown(error), runMs: 0, spoiled: true });
      return undefined;
    }
  }

  #start(job: Job): Promise<void> | void {
    const code = this.#loaded[job.order.role];
    if (code) return this.#run(job, code, 0);
    return this.#import(job.order.role).then(
      (imported) => {
        const importMs = monotonicMs() - job.startedMs;
        job.startedMs += importMs;
        return this.#run(job, imported, importMs);
      },
      (error) => {
        // A failed import is final for this process, unless it is only the validator's.
        this.#spoiled ||= !this.#loaded.handler;
        this.#fail(job, { ...describeThrown(error), whileLoading: true });
      },
    );
  }

  #import(role: Role): Promise<SkillCode> {
    return (this.#imports[role] ??= loadCode(role, this.#setup.entries[role]!).then((code) => {
      send('loaded', 0, null);
      return (this.#loaded[role] = code);
    }));
  }

  #run(job: Job, code: SkillCode, importMs: number): Promise<void> | void {
    try {
      const output = code.run(job.order.input, new CallContext(job, this.#setup.config, importMs));
      if (!isThenable(output)) return this.#succeed(job, code, output);
      return Promise.resolve(output)
        .then((value) => this.#succeed(job, code, value))
        .catch((error) => this.#fail(job, describeThrown(error)));
    } catch (error) {
      this.#fail(job, describeThrown(error));
    }
  }

  #succeed(job: Job, code: SkillCode, output: unknown): Promise<void> | void {
    const fields = resultFields(job, code, output, this.#setup.resultBytes);
    return typeof fields === 'string'
      ? this.#answer(job, fields)
      : fields.then((all) => this.#answer(job, all));
  }

  #fail(job: Job, thrown: Thrown): void {
    this.#answer(job, thrownFields(thrown));
  }

  #answer(job: Job, result: string): void {
    if (!running.delete(job.number)) return;
    const used = this.#folders.release(job.workdir, job.order.folder);
    if (running.size === 0 && hasChildren()) this.#spoiled = true;
    let fields = `${result},"runMs":${Math.round((monotonicMs() - job.startedMs) * 100) / 100}`;
    if (job.keep) fields += `,"keep":${JSON.stringify([...job.keep])}`;
    if (used) fields += `,"used":"${used}"`;
    if (this.#spoiled) fields += ',"spoiled":true';
    if (used || this.#spoiled) this.#dropsWaiting = true;
    sendJson('done', job.number, `{${fields}}`);
  }
}
