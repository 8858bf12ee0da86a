import { mkdirSync } from 'node:fs';
import type { Socket } from 'node:net';
import { stringifyJson } from '../../core/json.ts';
import { encodeJson } from '../../core/arguments.ts';
import { monotonicMs } from '../../guest/clock.ts';
import {
  encodeFrame,
  FrameReader,
  type FrameListener,
  type HostFrames,
  type LogLevel,
  type RunFrame,
} from '../../guest/protocol.ts';
import type { ExitStatus, LaunchedProcess, Launcher } from '../launch.ts';
import { WORKER_LIMITS } from '../limits.ts';
import type { Program } from '../program/program.ts';

/** How long to wait for the pipes to close after exit. An unconfined child can leave the group and keep them open. */
const PIPE_CLOSE_WAIT_MS = 250;

export interface LinkListener {
  /** Throws if the frame is invalid. */
  onFrame: FrameListener;
  /** All frames of one read have been delivered. */
  onBatchEnd(): void;
  /** Text on the process's standard output or standard error. */
  onOutput(level: LogLevel, text: string): void;
  onProtocolError(error: unknown): void;
}

/** The pipes to one worker process: buffers outgoing frames and parses incoming ones. */
export class Link {
  readonly pid: number;
  /** Resolves when the process has exited and every frame that it wrote has been delivered. */
  readonly closed: Promise<ExitStatus>;
  readonly #process: LaunchedProcess;
  readonly #listener: LinkListener;
  readonly #reader: FrameReader;
  #outgoing = '';
  #failed = false;

  constructor(launched: LaunchedProcess, listener: LinkListener) {
    const { channel, output, exited } = launched;
    this.pid = launched.pid;
    this.#process = launched;
    this.#listener = listener;
    this.#reader = new FrameReader(listener.onFrame);

    ignoreWriteErrors(channel);
    channel.on('data', (chunk: Buffer) => this.#read(chunk));
    channel.on('end', () => channel.destroy()).on('close', () => launched.kill());
    output.forEach((stream, index) =>
      stream
        .setEncoding('utf8')
        .on('data', (text: string) => listener.onOutput(index ? 'warn' : 'info', text)),
    );
    const pipes = [channel, ...output];
    const drained = pipes.map(
      (pipe) => new Promise((done) => pipe.on('error', () => {}).once('close', done)),
    );
    this.closed = exited.then(async (exit) => {
      const timer = afterPendingReads(PIPE_CLOSE_WAIT_MS, () => pipes.forEach((pipe) => pipe.destroy()));
      await Promise.all(drained);
      clearTimeout(timer);
      return exit;
    });
  }

  get bytesRead(): number {
    return this.#process.channel.bytesRead;
  }

  /** Buffers a frame until the next `flush`. Returns the length of its JSON. */
  queue<Type extends keyof HostFrames>(type: Type, number: number, body: HostFrames[Type]): number {
    const json = type === 'run' ? encodeJson(body as RunFrame, 'input') : stringifyJson(body);
    if (typeof json === 'string') this.#outgoing += encodeFrame(type, number, json);
    else {
      this.#write(Buffer.concat([Buffer.from(`${this.#outgoing}${type} ${number} `), json]));
      this.#outgoing = '\n';
    }
    return json.length;
  }

  flush(): void {
    if (this.#outgoing !== '') this.#write(this.#outgoing);
    this.#outgoing = '';
  }

  send<Type extends keyof HostFrames>(type: Type, number: number, body: HostFrames[Type]): void {
    this.queue(type, number, body);
    this.flush();
  }

  kill(): void {
    this.#process.kill();
  }

  #write(frames: string | Buffer): void {
    const { channel } = this.#process;
    if (channel.writableLength > WORKER_LIMITS.unreadBytes)
      this.#fail(new Error('the worker stopped reading'));
    else if (channel.writable) channel.write(frames);
  }

  #read(chunk: Buffer): void {
    if (this.#failed) return;
    try {
      this.#reader.push(chunk);
      if (this.#reader.pendingBytes > WORKER_LIMITS.frameBytes) throw new Error('a frame is too long');
    } catch (error) {
      this.#fail(error);
    }
    this.#listener.onBatchEnd();
  }

  #fail(error: unknown): void {
    this.#failed = true;
    this.#listener.onProtocolError(error);
  }
}

/** The process of one worker. It may still be starting. */
export interface WorkerProcess {
  /** Its `setup` says where this process finds the code. */
  readonly program: Program;
  /** Its `HOME`: the only folder that it may write to, apart from the skill's grants. */
  readonly root: string;
  /** `root`, or a folder that contains it. It is deleted when the process has exited. */
  readonly folder: string;
  readonly launched: Promise<LaunchedProcess>;
}

/** Creates `root`, and starts a process that has `root` as its own. */
export async function launchAt(
  launcher: Launcher,
  launch: Program['launch'],
  root: string,
): Promise<LaunchedProcess> {
  mkdirSync(root, { recursive: true });
  const env = { HOME: root, TMPDIR: root, ...launch.env };
  return launcher.launch({ ...launch, env, cwd: root, write: [root] });
}

/**
 * Keeps a socket readable after a write to it has failed.
 *
 * Node destroys a socket when a write fails, which discards whatever the peer sent before it closed. A dead
 * worker's last results would be lost, and calls that had already run would run again. There is no option for
 * this, so the socket's `_write` is replaced. That assumes that Node reports a write error only through the
 * callback of `_write` or `_writev`; test/workers/link.test.ts fails if that changes.
 */
export function ignoreWriteErrors(socket: Socket): void {
  const write = socket._write.bind(socket);
  socket._write = (chunk, encoding, done) => write(chunk, encoding, () => done());
  // Without `_writev`, buffered writes go through `_write` too.
  socket._writev = undefined;
}

/**
 * After `delayMs`, reads the clock, lets the event loop poll for input, and then runs `callback`. Everything that
 * a worker wrote before `nowMs` has been read by then. A plain timer would run before that poll.
 */
export function afterPendingReads(delayMs: number, callback: (nowMs: number) => void): NodeJS.Timeout {
  return setTimeout(() => setImmediate(callback, monotonicMs()), delayMs);
}
