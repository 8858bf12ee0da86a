import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { builtFile } from '../../core/files.ts';
import type { ExitStatus, LaunchedProcess, LaunchOptions, TemplateOptions } from '../launch.ts';
import {
  FORK_SAFE_NODE_FLAG,
  killGroup,
  type SupervisorEvent,
  type SupervisorRequest,
} from './supervisor-protocol.ts';

interface LaunchState {
  streams: Socket[];
  /** Set while the process is running. */
  running?: { pid: number; exit(exit: ExitStatus): void };
  resolve(launched: LaunchedProcess): void;
  reject(error: Error): void;
}

/**
 * The server's client for the supervisor process. If the supervisor dies, its workers are killed, and the
 * next launch starts a new supervisor.
 */
export class Supervisor {
  /** The Landlock ABI version in use. Known after the first confined launch. */
  abi: number | undefined;

  readonly #highestAbi: number | undefined;
  readonly #onNotice: (message: string) => void;
  readonly #launches = new Map<number, LaunchState>();
  readonly #watched = new Set<number>();
  #process: ChildProcess | undefined;
  #templatePids: number[] = [];
  #lastId = 0;

  /** Without `highestAbi`, it confines nothing. `onNotice` receives messages for the operator. */
  constructor(highestAbi: number | undefined, onNotice: (message: string) => void) {
    this.#highestAbi = highestAbi;
    this.#onNotice = onNotice;
  }

  /** The supervisor process and the templates. */
  get pids(): number[] {
    return this.#process?.pid ? [this.#process.pid, ...this.#templatePids] : [];
  }

  /** Starts the process now, and not on the first launch. */
  load(): void {
    this.#send({ type: 'load', highestAbi: this.#highestAbi });
  }

  warmUp(command: string, template: TemplateOptions): void {
    this.#send({ type: 'warm-up', command, template, highestAbi: this.#highestAbi });
  }

  launch(launch: LaunchOptions): Promise<LaunchedProcess> {
    return new Promise((resolve, reject) => {
      const id = ++this.#lastId;
      this.#send({ type: 'launch', id, launch, highestAbi: this.#highestAbi });
      this.#launches.set(id, { streams: [], resolve, reject });
      this.#process?.channel?.ref();
    });
  }

  /** Asks the supervisor to kill an unconfined process group if the server dies before `exited` settles. */
  watch(pid: number, exited: Promise<unknown>): void {
    this.#send({ type: 'watch', pid });
    this.#watched.add(pid);
    void exited.then(() => {
      this.#watched.delete(pid);
      if (this.#process) this.#send({ type: 'unwatch', pid });
    });
  }

  async close(): Promise<void> {
    const child = this.#process;
    if (!child) return;
    child.ref();
    const ended = new Promise((resolve) => child.once('exit', resolve).once('error', resolve));
    this.#shutDown(child);
    await ended;
  }

  #send(message: SupervisorRequest): void {
    this.#process ??= this.#start();
    // A send fails only if the supervisor has died, which `#shutDown` handles.
    this.#process.send?.(message, () => {});
  }

  #start(): ChildProcess {
    // `detached` gives it its own session, so Ctrl-C in a terminal does not reach it.
    const child = spawn(process.execPath, [FORK_SAFE_NODE_FLAG, builtFile('sandbox/confine/supervisor.js')], {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      env: {},
      cwd: '/',
      detached: true,
    });
    child.on('message', (message, handle) => this.#onEvent(message as SupervisorEvent, handle as Socket));
    for (const event of ['exit', 'error']) child.on(event, () => this.#shutDown(child));
    child.unref();
    child.channel?.unref();
    return child;
  }

  #onEvent(message: SupervisorEvent, stream: Socket | undefined): void {
    if (message.type === 'templates') return void (this.#templatePids = message.pids);
    if (message.type === 'notice') return this.#onNotice(message.message);
    const state = this.#launches.get(message.id);
    if (!state) stream?.destroy();
    else if (message.type === 'stream') state.streams.push(...(stream ? [stream] : []));
    else if (message.type === 'started') this.#onStarted(state, message);
    else this.#finish(message.id, state, message.type === 'exited' ? message.exit : message.reason);
  }

  #onStarted(state: LaunchState, { pid, abi }: { pid: number; abi?: number }): void {
    this.abi = abi;
    const [stdout, stderr, channel] = state.streams;
    // A handle is lost in transit when the server has run out of file descriptors.
    if (!stdout || !stderr || !channel) return killGroup(pid);
    const exited = new Promise<ExitStatus>((exit) => (state.running = { pid, exit }));
    const kill = (): void => state.running && killGroup(pid);
    state.resolve({ pid, channel, output: [stdout, stderr], exited, kill });
  }

  #finish(id: number, state: LaunchState, exitOrReason: ExitStatus | string): void {
    const { running } = state;
    state.running = undefined;
    this.#launches.delete(id);
    if (this.#launches.size === 0) this.#process?.channel?.unref();
    if (running)
      return running.exit(
        typeof exitOrReason === 'string' ? { code: null, signal: 'SIGKILL' } : exitOrReason,
      );
    for (const stream of state.streams) stream.destroy();
    state.reject(
      new Error(typeof exitOrReason === 'string' ? exitOrReason : 'the server is out of file descriptors'),
    );
  }

  #shutDown(child: ChildProcess): void {
    if (this.#process !== child) return;
    this.#process = undefined;
    this.#templatePids.splice(0).forEach(killGroup);
    this.#watched.forEach(killGroup);
    for (const [id, state] of this.#launches) {
      if (state.running) killGroup(state.running.pid);
      this.#finish(id, state, 'the worker supervisor process has exited');
    }
    // A worker that was forked but not yet reported dies with the supervisor (PR_SET_PDEATHSIG).
    child.kill('SIGKILL');
  }
}
