import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { builtFile } from '../../core/files.ts';
import type { ExitStatus, LaunchedProcess, LaunchOptions } from '../launch.ts';
import { killGroup, type SupervisorEvent, type SupervisorRequest } from './supervisor-protocol.ts';

interface Order {
  streams: Socket[];
  /** Set while the process runs. */
  running?: { pid: number; exit(exit: ExitStatus): void };
  resolve(launched: LaunchedProcess): void;
  reject(error: Error): void;
}

/** The server's end of the keeper process. If that dies, its workers die too, and the next launch replaces it. */
export class Supervisor {
  /** The Landlock version in use, known after the first confined launch. */
  abi: number | undefined;

  readonly #orders = new Map<number, Order>();
  readonly #watched = new Set<number>();
  #process: ChildProcess | undefined;
  #lastId = 0;

  launch(launch: LaunchOptions, highestAbi: number): Promise<LaunchedProcess> {
    return new Promise((resolve, reject) => {
      const id = ++this.#lastId;
      this.#send({ type: 'launch', id, launch, highestAbi });
      this.#orders.set(id, { streams: [], resolve, reject });
      this.#process?.channel?.ref();
    });
  }

  /** Has a group that the server started itself killed if the server dies before `exited` settles. */
  watch(pid: number, exited: Promise<unknown>): void {
    this.#send({ type: 'watch', pid });
    this.#watched.add(pid);
    void exited.then(() => {
      this.#watched.delete(pid);
      if (this.#process) this.#send({ type: 'forget', pid });
    });
  }

  async close(): Promise<void> {
    const keeper = this.#process;
    if (!keeper) return;
    keeper.ref();
    const ended = new Promise((resolve) => keeper.once('exit', resolve).once('error', resolve));
    this.#abandon(keeper);
    await ended;
  }

  #send(message: SupervisorRequest): void {
    this.#process ??= this.#start();
    // A failure to send means that the keeper has died, which `#abandon` deals with.
    this.#process.send?.(message, () => {});
  }

  #start(): ChildProcess {
    // The flag is what makes forking safe. A session of its own keeps a terminal's Ctrl-C away from it.
    const keeper = spawn(process.execPath, ['--single-threaded', builtFile('sandbox/confine/keeper.js')], {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      env: {},
      cwd: '/',
      detached: true,
    });
    keeper.on('message', (message, handle) => this.#receive(message as SupervisorEvent, handle as Socket));
    for (const event of ['exit', 'error']) keeper.on(event, () => this.#abandon(keeper));
    keeper.unref();
    keeper.channel?.unref();
    return keeper;
  }

  #receive(message: SupervisorEvent, stream: Socket | undefined): void {
    const order = this.#orders.get(message.id);
    if (!order) stream?.destroy();
    else if (message.type === 'stream') order.streams.push(...(stream ? [stream] : []));
    else if (message.type === 'started') this.#started(order, message);
    else this.#end(message.id, order, message.type === 'exited' ? message.exit : message.reason);
  }

  #started(order: Order, { pid, abi }: { pid: number; abi: number }): void {
    this.abi = abi;
    const [stdout, stderr, channel] = order.streams;
    // A handle is dropped on the way when the server has no descriptor left for it.
    if (!stdout || !stderr || !channel) return killGroup(pid);
    const exited = new Promise<ExitStatus>((exit) => (order.running = { pid, exit }));
    const kill = (): void => order.running && killGroup(pid);
    order.resolve({ pid, channel, output: [stdout, stderr], exited, kill });
  }

  #end(id: number, order: Order, how: ExitStatus | string): void {
    const { running } = order;
    order.running = undefined;
    this.#orders.delete(id);
    if (this.#orders.size === 0) this.#process?.channel?.unref();
    if (running) return running.exit(typeof how === 'string' ? { code: null, signal: 'SIGKILL' } : how);
    for (const stream of order.streams) stream.destroy();
    order.reject(new Error(typeof how === 'string' ? how : 'the server is out of file descriptors'));
  }

  #abandon(keeper: ChildProcess): void {
    if (this.#process !== keeper) return;
    this.#process = undefined;
    this.#watched.forEach(killGroup);
    for (const [id, order] of this.#orders) {
      if (order.running) killGroup(order.running.pid);
      this.#end(id, order, 'the process that starts workers has ended');
    }
    // A worker that it has only just forked dies with it.
    keeper.kill('SIGKILL');
  }
}
