import type { Logger } from 'pino';
import type { Call } from '../../core/call.ts';
import { Failure, messageOf } from '../../core/errors.ts';
import type { Answer, Role } from '../../guest/protocol.ts';
import type { RunFolder } from '../folders/run-folder.ts';
import type { Exit, Launcher } from '../launch.ts';
import { WORKER_LIMITS } from '../limits.ts';
import type { KillReason, SandboxMetrics } from '../metrics.ts';
import type { Program } from '../program/program.ts';
import { resultOf, withFolder } from '../results/result.ts';
import { readAnswer, readBody, readPrint } from '../results/untrusted.ts';
import { monotonicMs } from './clock.ts';
import { Conversation } from './conversation.ts';
import { deathOf, startFailure, startProcess } from './lifetime.ts';
import type { Holder, Job } from './job.ts';
import { Lineup } from './lineup.ts';
import { Link } from './link.ts';
import { breachAfter } from './monitor.ts';
import { stopJob } from './stop.ts';

/** What all workers share. */
export interface Surroundings {
  launcher: Launcher;
  run: RunFolder;
  log: Logger;
  metrics: SandboxMetrics;
  /** Calls whose code has called another skill. */
  invokers: WeakSet<Call>;
}

/** What a worker tells its pool. */
export interface Owner {
  /** It may have room for more. */
  changed(): void;
  started(): void;
  answered(worker: Worker, answer: Answer): void;
  /** These jobs have not run. */
  takeBack(jobs: Job[]): void;
  /** It failed before the skill's code had been imported. */
  failedToLoad(failure: Failure): void;
  ended(worker: Worker): void;
}

/** One worker process and the jobs that it has been sent. */
export class Worker implements Holder {
  readonly program: Program;
  readonly root: string;
  readonly lineup: Lineup;
  readonly jobs: readonly Job[];
  readonly conversation: Conversation;
  /** Settles when the process is gone and its jobs are settled. */
  readonly ended: Promise<void>;
  state: 'starting' | 'serving' | 'retiring' | 'killed' = 'starting';
  link: Link | undefined;
  readyMs = Infinity;
  readonly #owner: Owner;
  readonly #around: Surroundings;
  readonly #bornMs = monotonicMs();
  #loaded = false;
  #sharesClock = false;
  #reason: KillReason = 'crashed';
  #verdict: Failure | undefined;

  constructor(program: Program, preload: Role | undefined, owner: Owner, around: Surroundings) {
    this.program = program;
    this.root = around.run.newPath('w');
    this.#owner = owner;
    this.#around = around;
    this.lineup = new Lineup(program.slots, (jobs) => owner.takeBack(jobs));
    this.jobs = this.lineup.jobs;
    this.conversation = new Conversation(this, around);
    this.ended = this.#live(preload);
  }

  get isIdle(): boolean {
    return this.state === 'serving' && this.jobs.length === 0;
  }

  get waitsForSkill(): boolean {
    return this.conversation.openInvokes > 0;
  }

  /** `depth`: how many jobs may be lined up for one slot. */
  accepts(job: Job, depth: number, nowMs: number): boolean {
    if (this.state !== 'serving' || this.jobs.some((sent) => sent.stopped)) return false;
    if (this.jobs.length < this.program.slots) return true;
    const pipelines = this.#loaded && this.#sharesClock && !this.waitsForSkill;
    return pipelines && !job.staged && this.lineup.hasRoomBehind(depth, nowMs);
  }

  /** Takes effect with `link.flush()`. */
  send(job: Job, nowMs: number): void {
    try {
      this.lineup.send(job, this.link!, this.root, nowMs);
    } catch (error) {
      this.retire('spoiled');
      return job.settle(Failure.from(error));
    }
    job.holder = this;
    this.conversation.noteJob(job);
    if (this.lineup.waiting === 0) this.#begin(job, nowMs);
    if (this.program.skill.isolation === 'fresh') this.retire('fresh');
  }

  stop(job: Job, reason: Failure): void {
    stopJob(this, job, reason);
  }

  /** Takes no more jobs, and ends when it has none. */
  retire(reason: KillReason): void {
    if (this.state === 'killed') return;
    if (this.jobs.every((job) => job.stopped) && this.lineup.waiting === 0) return this.kill(reason);
    this.state = 'retiring';
    this.#reason = reason;
  }

  /** The jobs that are running get `verdict`, unless they were stopped for a reason of their own. */
  kill(reason: KillReason, verdict?: Failure): void {
    if (this.state === 'killed') return;
    this.state = 'killed';
    this.#reason = reason;
    this.#verdict = verdict;
    this.link?.kill();
    this.#owner.changed();
  }

  async #live(preload: Role | undefined): Promise<void> {
    const tooSlow = (): void => this.kill('crashed', startFailure('it took too long'));
    const timer = setTimeout(() => this.state === 'starting' && tooSlow(), WORKER_LIMITS.startMs);
    let exit: Exit | undefined;
    try {
      this.link = new Link(await startProcess(this.program, this.root, this.#around.launcher), {
        frame: (type, number, json) => this.#frame(type, number, json),
        batchEnd: () => this.#batchEnd(),
        output: (level, text) => this.conversation.output(level, text),
        broken: (error) => this.#broken(error),
      });
      if (this.state === 'killed') this.link.kill();
      this.link.queue('setup', 0, { ...this.program.setup, root: this.root, preload });
      this.link.flush();
      exit = await this.link.closed;
    } catch (error) {
      this.kill('crashed', startFailure(messageOf(error)));
    }
    clearTimeout(timer);
    this.kill('crashed');
    this.#bury(this.#verdict ?? deathOf(this, exit));
  }

  #bury(failure: Failure): void {
    const { run, metrics } = this.#around;
    metrics.kills.inc({ reason: this.#reason });
    this.conversation.end();
    void run.remove(run.takeAway(this.root) ?? this.root);
    // Every answer has been read, so a job behind an unanswered one never started. A broken channel proves nothing.
    if (this.#reason !== 'protocol') this.lineup.takeBackFrom(this.program.slots);
    for (const job of this.lineup.jobs.splice(0)) job.interrupt(failure);
    if (this.#reason === 'crashed' && !this.#loaded) this.#owner.failedToLoad(failure);
    this.#owner.ended(this);
  }

  #broken(error: unknown): void {
    const message = 'The worker wrote something else than an answer to its channel, and was stopped.';
    this.kill('protocol', new Failure('UNEXPECTED_ERROR', message, { detail: (error as Error).name }));
  }

  #frame(type: string, number: number, json: string): void {
    const job = this.lineup.find(number);
    if (type === 'loaded') this.#loaded = true;
    else if (type === 'heard') return void (job && (job.heard = true));
    else if (type === 'skipped') return job === this.jobs[0] ? this.#dropped() : undefined;
    else {
      const { body, fault } = readBody(json);
      if (type === 'done' && job) this.#answered(job, readAnswer(body), fault);
      else if (type === 'ready') this.#ready(Number(body.clockMs));
      else if (type === 'progress') return job && this.conversation.progress(job, body);
      else if (type === 'print') {
        const { level, text } = readPrint(body);
        this.conversation.print(job, level, text);
      } else if (type === 'ask' && typeof body.number === 'number') {
        const question = body.number;
        void this.conversation.reply(job, body, fault).then((reply) => {
          this.link!.queue('reply', question, reply);
          this.link!.flush();
        });
      } else throw new TypeError('an unknown frame');
    }
  }

  #ready(clockMs: number): void {
    if (this.state !== 'starting') return;
    this.state = 'serving';
    this.readyMs = this.lineup.sinceMs = monotonicMs();
    this.#sharesClock = clockMs >= this.#bornMs && clockMs <= this.readyMs + 1;
    this.#owner.started();
  }

  /** The worker will start none of the jobs that were sent to wait. */
  #dropped(): void {
    if (this.jobs[0] && this.jobs[0].startByMs !== Infinity) this.lineup.takeBackFrom(0);
  }

  #batchEnd(): void {
    const first = this.jobs[0];
    if (first && !first.began) this.#begin(first, monotonicMs());
    if (this.state === 'retiring') this.retire(this.#reason);
    this.#owner.changed();
  }

  #begin(job: Job, nowMs: number, ranMs = 0): void {
    const { call } = job.task;
    job.began = true;
    this.#around.metrics.queueWait.observe(Math.max(0, nowMs - ranMs - job.queuedMs) / 1000);
    if (call.startedAt !== undefined) return;
    call.start();
    // A job that waited behind another may be over before the host hears that it began.
    call.startedAt! -= Math.min(ranMs, nowMs - job.queuedMs);
  }

  #answered(job: Job, answer: Answer, fault: string | undefined): void {
    const nowMs = monotonicMs();
    if (!job.began) this.#begin(job, nowMs, answer.runMs);
    this.lineup.remove(job, nowMs);
    job.holder = undefined;
    this.conversation.noteAnswer(job);
    let result =
      job.stopped?.with({ interrupted: true }) ??
      (fault ? new Failure('RESOURCE_EXCEEDED', `The result is past a limit: ${fault}.`) : undefined) ??
      resultOf(job, answer, this);
    if (answer.used || answer.spoiled) this.#dropped();
    result = breachAfter(this, answer) ?? result;
    if (answer.spoiled) this.retire('spoiled');
    if (answer.thrown?.whileLoading && result instanceof Failure) this.#owner.failedToLoad(result);
    else this.#owner.answered(this, answer);
    if (!answer.used && !answer.keep && !answer.spoiled) return job.settle(result);
    // What the call left running is gone before its caller hears of it.
    const gone = answer.spoiled && this.state === 'killed' ? this.ended : undefined;
    void Promise.all([withFolder(result, answer, this, this.#around.run), gone]).then(([full]) =>
      job.settle(full),
    );
  }
}
