import { closeSync } from 'node:fs';
import type { LaunchOptions } from '../../launch.ts';
import { TEMPLATE_LIMITS } from '../limits.ts';
import { type Child, type Children, type GroupLeader, limitResources } from './children.ts';
import { closeAll, pipe, readLine, sendDescriptors, socketPair } from './descriptors.ts';
import { allowReading, createRuleset } from './landlock.ts';
import { syscall, trySyscall } from './libc.ts';

const LENGTH_DIGITS = 8;

/** A fork that has its own process group, and waits to be told what to run. */
interface Spare {
  process: GroupLeader;
  channel: number;
}

/** What makes a fork into a template itself. See src/guest/python/skillhost/_worker/preload.py. */
export interface PreloadRequest {
  imports: readonly (readonly string[])[];
  minImportMs: number;
}

/**
 * The supervisor's end of one Python template process (src/guest/python/template.py). A fork takes four steps:
 *
 * 1. The supervisor sends the template a new socket, which will be the fork's descriptor 3.
 * 2. The template forks twice, so that the fork is orphaned and becomes the supervisor's child. It writes the
 *    fork's process id to that socket.
 * 3. The supervisor gives the fork a process group. Neither the template nor the fork can: both are under the
 *    workers' seccomp filter.
 * 4. The supervisor sends the fork its launch, its output pipes and a Landlock ruleset, which the fork applies on
 *    top of the template's. The template sees none of these.
 *
 * Steps 1 to 3 are done ahead, and under load for a batch, which shares the intermediate process.
 * A template may hold a skill's packages, so it is not trusted.
 */
export class Template {
  readonly process: GroupLeader;
  /** Resolves to `ready`, or to the template's reason for exiting. Rejects if it gave neither. */
  readonly status: Promise<string>;
  /** The forks that may exist but are still in the template's process group. */
  pendingForks = 0;
  readonly #control: number;
  readonly #children: Children;
  readonly #abi: number | undefined;
  readonly #spares: Promise<Spare>[] = [];
  #trimTimer: NodeJS.Timeout | undefined;
  #lastForkMs = -Infinity;

  /** Without `abi`, forks are not confined. */
  constructor({ process, streams }: Child, children: Children, abi: number | undefined) {
    this.process = process;
    this.#control = streams.at(-1)!;
    this.#children = children;
    this.#abi = abi;
    closeAll(streams.slice(0, -1));
    this.status = readLine(this.#control, TEMPLATE_LIMITS.startMs);
    void Promise.allSettled([this.status, process.exited]).then(() => {
      closeSync(this.#control);
      this.#trimSpares(0);
    });
  }

  get isRunning(): boolean {
    return this.process.procFolder !== undefined;
  }

  prepareSpares(count: number): void {
    if (!this.isRunning) return;
    const pairs = Array.from({ length: count }, socketPair);
    const sent = pairs.map(({ child }) => child);
    try {
      sendDescriptors(this.#control, sent);
    } catch {
      // The template has exited or stopped reading. `#adopt` finds each socket closed.
    }
    closeAll(sent);
    const spares = pairs.map(({ parent }) => this.#adopt(parent));
    void Promise.allSettled(spares);
    this.#spares.push(...spares);
  }

  async fork(launch: LaunchOptions, preload?: PreloadRequest): Promise<Child> {
    const isBusy = performance.now() - this.#lastForkMs < TEMPLATE_LIMITS.busyMs;
    const batch = isBusy ? TEMPLATE_LIMITS.spareBatch : 1;
    this.#lastForkMs = performance.now();
    clearTimeout(this.#trimTimer);
    this.#trimTimer = setTimeout(() => this.#trimSpares(1), TEMPLATE_LIMITS.spareBatchMs).unref();
    if (this.#spares.length === 0) this.prepareSpares(batch);
    const spare = await this.#spares.shift();
    if (!spare) throw new Error('the template has exited');
    try {
      return { process: spare.process, streams: this.#sendLaunch(spare, launch, preload) };
    } catch (error) {
      discard(spare);
      throw error;
    } finally {
      if (this.#spares.length < batch / 2) this.prepareSpares(batch);
    }
  }

  #trimSpares(kept: number): void {
    for (const spare of this.#spares.splice(kept)) spare.then(discard, () => {});
  }

  async #adopt(channel: number): Promise<Spare> {
    this.pendingForks++;
    try {
      const pid = Number(await readLine(channel, TEMPLATE_LIMITS.forkMs));
      // `setpgid` succeeds only for a child of the supervisor, so no other process can be passed off as a fork.
      const isInGroup =
        pid > 0 && pid !== this.process.pid && trySyscall('getpgid', pid) === this.process.pid;
      if (!isInGroup) throw new Error('the template did not fork');
      syscall('setpgid', pid, pid);
      return { process: this.#children.track(pid), channel };
    } catch (error) {
      closeSync(channel);
      this.process.kill();
      throw error;
    } finally {
      this.pendingForks--;
    }
  }

  /** Returns the supervisor's ends of the fork's descriptors 1, 2 and 3. */
  #sendLaunch({ process, channel }: Spare, launch: LaunchOptions, preload?: PreloadRequest): number[] {
    if (process.procFolder === undefined) throw new Error('the spare fork has exited');
    const { args, env, cwd } = launch;
    const json = Buffer.from(JSON.stringify({ args, env, cwd, ...preload }));
    const length = Buffer.from(String(json.length).padStart(LENGTH_DIGITS));
    const pipes = [pipe(), pipe()];
    const readers = pipes.map(({ parent }) => parent);
    const sent = pipes.map(({ child }) => child);
    try {
      if (this.#abi !== undefined) {
        const ruleset = createRuleset(launch, this.#abi);
        sent.push(ruleset);
        allowReading(ruleset, process.procFolder);
        limitResources(process.pid, launch);
      }
      sendDescriptors(channel, sent, Buffer.concat([length, json]));
      return [...readers, channel];
    } catch (error) {
      closeAll(readers);
      throw error;
    } finally {
      closeAll(sent);
    }
  }
}

function discard({ process, channel }: Spare): void {
  process.kill();
  closeSync(channel);
}
