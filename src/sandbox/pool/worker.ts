import { Failure, messageOf } from '../../core/errors.ts';
import { monotonicMs } from '../../guest/clock.ts';
import type { DoneFrame, Role } from '../../guest/protocol.ts';
import type { ExitStatus } from '../launch.ts';
import { WORKER_LIMITS } from '../limits.ts';
import type { KillReason } from '../metrics.ts';
import type { Program } from '../program/program.ts';
import { resultOf, withFolder } from '../results.ts';
import { Conversation } from './conversation.ts';
import { hear } from './hear.ts';
import type { Holder, Job } from './job.ts';
import { deathOf, startFailure, startProcess } from './lifetime.ts';
import { Lineup } from './lineup.ts';
import { Link } from './link.ts';
import { breachAfter } from './monitor.ts';
import { stopJob } from './stop.ts';
import type { Surroundings } from './surroundings.ts';

/** What a worker tells its pool. */
export interface Owner {
  /** It may have room for more. */
  changed(): void;
  started(): void;
  answered(worker: Worker, answer: DoneFrame, heldMs: number): void;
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
  /** It has imported the skill's code. */
  loaded = false;
  readonly #owner: Owner;
  readonly #around: Surroundings;
  readonly #bornMs = monotonicMs();
  #sharesClock = false;
  #reason: KillReason = 'crashed';
  #verdict: Failure | undefined;

  constructor(program: Program, preload: Role | undefined, owner: Owner, around: Surroundings) {
    this.program = program;
    this.root = around.run.newPath('w');
    this.#owner = owner;
    this.#around = around;
    this.lineup = new Lineup(program.setup, (jobs) => owner.takeBack(jobs));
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
    if (this.state !== 'serving' || this.#hasStoppedJob) return false;
    if (this.jobs.length < this.program.slots) return true;
    const pipelines = this.loaded && this.#sharesClock && !this.waitsForSkill;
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
    if (this.lineup.waiting === 0) job.begin(this.#around.metrics, nowMs);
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

  ready(clockMs: number): void {
    if (this.state !== 'starting') return;
    this.state = 'serving';
    this.readyMs = this.lineup.sinceMs = monotonicMs();
    this.#sharesClock = clockMs >= this.#bornMs && clockMs <= this.readyMs;
    this.#owner.started();
  }

  /** `fault`: why the answer's values could not be read exactly. */
  answered(job: Job, answer: DoneFrame, fault: string | undefined): void {
    const nowMs = monotonicMs();
    job.begin(this.#around.metrics, nowMs, answer.runMs);
    job.holder = undefined;
    this.lineup.remove(job, nowMs);
    if (answer.used || answer.spoiled) this.lineup.noteDropped();
    this.conversation.noteAnswer(job);
    const result = breachAfter(this, answer) ?? resultOf(job, answer, fault, this);
    // A shared worker was retired for a cancelled call, and that has now ended by itself.
    if (this.state === 'retiring' && this.#reason === 'cancelled' && !this.#hasStoppedJob)
      this.state = 'serving';
    if (answer.spoiled) this.retire('spoiled');
    if (!this.loaded && result instanceof Failure && !job.stopped) this.#owner.failedToLoad(result);
    else this.#owner.answered(this, answer, nowMs - job.sentMs);
    if (!answer.used && !answer.keep && !answer.spoiled) return job.settle(result);
    // What the call left running is gone before its caller hears of it.
    const gone = answer.spoiled && this.state === 'killed' ? this.ended : undefined;
    const full = withFolder(result, answer, this, this.#around.run);
    void Promise.all([full, gone]).then(([verdict]) => job.settle(verdict));
  }

  get #hasStoppedJob(): boolean {
    return this.jobs.some((job) => job.stopped);
  }

  async #live(preload: Role | undefined): Promise<void> {
    const tooSlow = (): void => this.kill('crashed', startFailure('it took too long'));
    const timer = setTimeout(() => this.state === 'starting' && tooSlow(), WORKER_LIMITS.startMs);
    let exit: ExitStatus | undefined;
    try {
      this.link = new Link(await startProcess(this.program, this.root, this.#around.launcher), {
        frame: (type, number, json, bytes) => hear(this, type, number, json, bytes),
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
    void run.remove(run.moveAside(this.root) ?? this.root);
    // Every answer has been read, so a job behind an unanswered one never started. A broken channel proves nothing.
    if (this.#reason !== 'protocol') this.lineup.takeBackFrom(this.program.slots);
    for (const job of this.lineup.jobs.splice(0)) job.interrupt(failure);
    if (this.#reason === 'crashed' && !this.loaded) this.#owner.failedToLoad(failure);
    this.#owner.ended(this);
  }

  #broken(error: unknown): void {
    const message = 'The worker wrote something other than an answer to its channel, and was stopped.';
    this.kill('protocol', new Failure('UNEXPECTED_ERROR', message, { detail: (error as Error).name }));
  }

  #batchEnd(): void {
    this.jobs[0]?.begin(this.#around.metrics, this.lineup.sinceMs);
    if (this.state === 'retiring') this.retire(this.#reason);
    this.#owner.changed();
  }
}
