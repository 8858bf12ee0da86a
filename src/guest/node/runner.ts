import { stringifyJson } from '../../core/json.ts';
import type { Role, RunOrder, Setup, Thrown } from '../protocol.ts';
import { monotonicMs, send, sendJson } from './channel.ts';
import { hasChildren } from './children.ts';
import { CallContext } from './context.ts';
import { Folders } from './folders.ts';
import { origin, running, type Job } from './job.ts';
import { loadCode, type SkillCode } from './skill-code.ts';
import { describeThrown } from './thrown.ts';

const SUMMARY_WAIT_MS = 1000;

/** Runs jobs, as many at once as `concurrency` allows, and answers each before it starts the next. */
export class Runner {
  readonly #setup: Setup;
  readonly #folders: Folders;
  readonly #waiting: { number: number; order: RunOrder }[] = [];
  readonly #imports: Partial<Record<Role, Promise<SkillCode>>> = {};
  readonly #loaded: Partial<Record<Role, SkillCode>> = {};
  /** The host has taken back the jobs that it sent to wait, so none of them may start. */
  #dropsWaiting = false;
  #spoiled = false;

  constructor(setup: Setup) {
    this.#setup = setup;
    this.#folders = new Folders(setup);
    // A failed import is reported to the first job.
    if (setup.preload) this.#import(setup.preload).catch(() => {});
  }

  accept(number: number, order: RunOrder): void {
    this.#waiting.push({ number, order });
    this.#advance();
  }

  /** An error that no `catch` saw. It fails the job that it came from, and no other. */
  uncaught(error: unknown): void {
    const job = origin.getStore();
    const thrown = describeThrown(error);
    if (!job || !running.has(job.number))
      return send('print', 0, { level: 'error', text: `Uncaught: ${thrown.stack ?? thrown.message}\n` });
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
      const job: Job = { number, order, workdir: this.#folders.take(order.folder), startedMs };
      running.set(number, job);
      // A handler that returns at once is answered at once, with no promise made.
      const pending = origin.run(job, () => this.#start(job));
      void pending?.then(() => this.#advance());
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
        this.#spoiled = true;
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
    const data = this.#encode(output);
    if (data === undefined) return this.#fail(job, { message: '', cause: 'result-size' });
    if (!code.summarize) return this.#answer(job, `"data":${data}`);
    return this.#summary(job, code, output).then((summary) =>
      this.#answer(job, summary ? `"data":${data},"summary":${summary}` : `"data":${data}`),
    );
  }

  /** A summary is a nicety: without one, the result still stands. */
  async #summary(job: Job, code: SkillCode, output: unknown): Promise<string | undefined> {
    let timer: NodeJS.Timeout | undefined;
    try {
      const summary = code.summarize!(output);
      if (!isThenable(summary)) return this.#encode(summary);
      const waitMs = Math.min(SUMMARY_WAIT_MS, (job.order.timeLeftMs ?? Infinity) / 2);
      const late = new Promise((resolve) => (timer = setTimeout(resolve, waitMs)));
      return this.#encode(await Promise.race([summary, late]));
    } catch (error) {
      const text = `summarize failed: ${describeThrown(error).message}\n`;
      send('print', job.number, { level: 'warn', text });
      return undefined;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Nothing, if it is over the limit. */
  #encode(value: unknown): string | undefined {
    const json = (stringifyJson(value) as string | undefined) ?? 'null';
    const { resultBytes } = this.#setup;
    return json.length * 3 <= resultBytes || Buffer.byteLength(json) <= resultBytes ? json : undefined;
  }

  #fail(job: Job, thrown: Thrown): void {
    this.#answer(job, `"thrown":${stringifyJson(thrown)}`);
  }

  #answer(job: Job, result: string): void {
    if (!running.delete(job.number)) return;
    const used = this.#folders.release(job.workdir);
    if (running.size === 0 && hasChildren()) this.#spoiled = true;
    let fields = `${result},"runMs":${Math.round((monotonicMs() - job.startedMs) * 100) / 100}`;
    if (job.keep) fields += `,"keep":${JSON.stringify([...job.keep])}`;
    if (used) fields += `,"used":"${used}"`;
    if (this.#spoiled) fields += ',"spoiled":true';
    if (used || this.#spoiled) this.#dropsWaiting = true;
    sendJson('done', job.number, `{${fields}}`);
  }
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === 'function';
}
