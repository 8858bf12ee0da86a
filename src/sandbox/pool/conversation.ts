import type { Call } from '../../core/call.ts';
import { Failure, messageOf } from '../../core/errors.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { monotonicMs } from '../../guest/clock.ts';
import type { HostFrames, LogLevel } from '../../guest/protocol.ts';
import { type Body, optionalText, readRequest } from '../frames.ts';
import { CALL_LIMITS, TEXT_LIMITS } from '../limits.ts';
import { type Printed, printedTooMuch, Prints } from '../prints.ts';
import { callerMessage } from '../results.ts';
import type { HostRequest } from '../task.ts';
import type { Job } from './job.ts';
import type { Surroundings } from './surroundings.ts';
import type { Worker } from './worker.ts';

// V8 and libstdc++ say this as they abort.
const LAST_WORDS_OF_NO_MEMORY = /out of memory|std::bad_alloc/;

/** What a worker says beside its answers: prints, progress, and requests to the host. */
export class Conversation {
  /** How many of its jobs' requests wait for another skill. */
  openInvokes = 0;
  ranOutOfMemory = false;
  /** What it printed that belongs to no running job. */
  #stray: Prints | undefined;
  #lastCall: Call | undefined;
  /** Once it has seen an unrecorded call, any print that is not surely another's may be about that one. */
  #discreet: boolean;
  readonly #worker: Worker;
  readonly #around: Surroundings;

  constructor(worker: Worker, around: Surroundings) {
    this.#worker = worker;
    this.#around = around;
    this.#discreet = !worker.program.skill.record;
  }

  noteJob({ task: { call } }: Job): void {
    this.#discreet ||= !call.recorded;
  }

  /** A child's output takes another pipe, and may be read just after the answer. */
  noteAnswer(job: Job): void {
    this.end();
    if (this.#worker.program.slots === 1) this.#lastCall = job.task.call;
  }

  end(): void {
    this.#stray?.end();
    this.#stray = undefined;
  }

  /** Text on the process's own descriptors, from native code or a child. */
  output(level: LogLevel, text: string): void {
    const { jobs, program } = this.#worker;
    this.ranOutOfMemory ||= LAST_WORDS_OF_NO_MEMORY.test(text);
    const job = program.slots === 1 || jobs.length === 1 ? jobs[0] : undefined;
    this.print(job, { source: 'pipe', level, text });
  }

  print(job: Job | undefined, printed: Printed): void {
    const { log } = this.#around;
    const { program } = this.#worker;
    const call = job?.task.call;
    const prints = job
      ? (job.prints ??= new Prints({ log, program, call, sink: call?.onEvent }))
      : (this.#stray ??= new Prints({ log, program, call: this.#lastCall, sink: undefined }));
    if (prints.write(printed, call && printed.source !== 'pipe' ? call.recorded : !this.#discreet)) return;
    if (job) this.#worker.stop(job, printedTooMuch());
    else this.#worker.kill('output', printedTooMuch());
  }

  progress(job: Job, { fraction, message }: JsonObject): void {
    const { onEvent: sink } = job.task.call;
    const nowMs = monotonicMs();
    const tooSoon = nowMs - job.lastProgressMs < TEXT_LIMITS.progressIntervalMs;
    if (!sink || (++job.progressReports > TEXT_LIMITS.progressReports && tooSoon)) return;
    job.lastProgressMs = nowMs;
    const text = optionalText(message);
    sink({
      type: 'progress',
      fraction: typeof fraction === 'number' ? Math.min(1, Math.max(0, fraction)) : 0,
      message: text && callerMessage(text, this.#worker.program, this.#worker.root),
    });
  }

  /** Serves a question and sends the reply. Never rejects. */
  async answer(job: Job | undefined, { body, fault }: Body): Promise<void> {
    const question = typeof body.number === 'number' ? body.number : 0;
    let reply: HostFrames['reply'];
    try {
      if (!job) throw new Failure('CANCELLED', 'The call has ended.');
      if (job.stopped) throw job.stopped;
      reply = { value: await this.#serve(job, checkedRequest(body.request, fault)) };
    } catch (thrown) {
      const failure = Failure.from(thrown);
      if (job && (job.failedReplies ??= new Map()).size < CALL_LIMITS.openRequests)
        job.failedReplies.set(question, failure);
      const { code, message, transient } = failure;
      reply = { error: { code, message, retryable: transient !== undefined } };
    }
    this.#worker.link!.queue('reply', question, reply);
    this.#worker.link!.flush();
  }

  async #serve(job: Job, request: HostRequest): Promise<Json> {
    if (job.openRequests >= CALL_LIMITS.openRequests)
      throw new Failure(
        'RESOURCE_EXCEEDED',
        `A call may have ${CALL_LIMITS.openRequests} requests open at once.`,
      );
    const invokes = request.type === 'invoke' ? 1 : 0;
    if (invokes) this.#around.invokers.add(job.task.call);
    job.openRequests++;
    this.openInvokes += invokes;
    try {
      return await job.task.serve(request);
    } finally {
      job.openRequests--;
      this.openInvokes -= invokes;
    }
  }
}

function checkedRequest(request: Json | undefined, fault: string | undefined): HostRequest {
  if (fault) throw new Failure('RESOURCE_EXCEEDED', `The request to the host is past a limit: ${fault}.`);
  try {
    return readRequest(request);
  } catch (error) {
    throw new Failure('EXEC_FAILED', `Wrong arguments to fetch or invoke: ${messageOf(error)}.`);
  }
}
