import { encodeJson } from '../../core/arguments.ts';
import { stringifyJson } from '../../core/json.ts';
import {
  encodeFrame,
  type FrameListener,
  FrameReader,
  type HostFrames,
  type LogLevel,
  type RunFrame,
} from '../../guest/protocol.ts';
import type { ExitStatus, LaunchedProcess } from '../launch.ts';
import { WORKER_LIMITS } from '../limits.ts';
import { afterDrain } from './drain.ts';

/** Unconfined, a process can leave its group and keep the pipes open. */
const PIPE_WAIT_MS = 250;

export interface LinkListener {
  /** Throws if the frame makes no sense. */
  frame: FrameListener;
  /** The frames that came together have all been told. */
  batchEnd(): void;
  output(level: LogLevel, text: string): void;
  broken(error: unknown): void;
}

/** The pipes to one worker process. */
export class Link {
  readonly pid: number;
  /** The process is gone, and every frame that it wrote has been told. */
  readonly closed: Promise<ExitStatus>;
  readonly #process: LaunchedProcess;
  readonly #listener: LinkListener;
  readonly #reader: FrameReader;
  #outgoing = '';
  #broken = false;

  constructor(launched: LaunchedProcess, listener: LinkListener) {
    const { channel, output, exited } = launched;
    this.pid = launched.pid;
    this.#process = launched;
    this.#listener = listener;
    this.#reader = new FrameReader(listener.frame);

    // A failed write would destroy the socket with answers unread, and calls that had run would run again.
    const write = channel._write.bind(channel);
    channel._write = (chunk, encoding, done) => write(chunk, encoding, () => done());
    channel._writev = undefined;

    channel.on('data', (chunk: Buffer) => this.#read(chunk));
    channel.on('end', () => channel.destroy()).on('close', () => launched.kill());
    output.forEach((stream, index) =>
      stream.setEncoding('utf8').on('data', (text: string) => listener.output(index ? 'warn' : 'info', text)),
    );
    const pipes = [channel, ...output];
    const drained = pipes.map(
      (pipe) => new Promise((done) => pipe.on('error', () => {}).once('close', done)),
    );
    this.closed = exited.then(async (exit) => {
      const timer = afterDrain(PIPE_WAIT_MS, () => pipes.forEach((pipe) => pipe.destroy()));
      await Promise.all(drained);
      clearTimeout(timer);
      return exit;
    });
  }

  get bytesRead(): number {
    return this.#process.channel.bytesRead;
  }

  /** Adds a frame to the next `flush`, and gives the length of its JSON. */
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

  kill(): void {
    this.#process.kill();
  }

  #write(frames: string | Buffer): void {
    const { channel } = this.#process;
    if (channel.writableLength > WORKER_LIMITS.unreadBytes) this.#break(new Error('it has stopped reading'));
    else if (channel.writable) channel.write(frames);
  }

  #read(chunk: Buffer): void {
    if (this.#broken) return;
    try {
      this.#reader.push(chunk);
      if (this.#reader.pendingBytes > WORKER_LIMITS.frameBytes) throw new Error('a frame is too long');
    } catch (error) {
      this.#break(error);
    }
    this.#listener.batchEnd();
  }

  #break(error: unknown): void {
    this.#broken = true;
    this.#listener.broken(error);
  }
}
