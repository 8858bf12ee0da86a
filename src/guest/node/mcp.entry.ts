/** The built-in handler of a leased worker that runs a stdio MCP server as its child, and forwards requests to it. */
import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import {
  ProtocolError,
  type Client,
  type JSONRPCMessage,
  type Transport,
} from '@modelcontextprotocol/client';
import type { Context } from '../../../types/index.d.ts';
import { isJsonObject, stringifyJson, tryParseJson } from '../../core/json.ts';
import { byLines } from '../lines.ts';
import { connectClient, sendRequest, type ServerReply, type ServerRequest } from '../mcp-client.ts';
import type { McpServerConfig } from '../protocol.ts';

export type StdioTask = {
  request: ServerRequest;
  wantsProgress: boolean;
  /** Needed only by a task that may be the first. */
  launch?: StdioLaunch;
};

export type StdioLaunch = { command: string[]; env: Record<string, string>; clientVersion: string };

/** A failure with one of these codes means that the server is gone. */
export type EndedCode = 'ENDED_BEFORE_REQUEST' | 'ENDED_DURING_REQUEST';

/** How much of the end of the server's standard error explains a failed start. */
const STDERR_CHARS = 1500;
/** A process that the server started may keep its pipes open. */
const PIPE_WAIT_MS = 100;

let connecting: Promise<Client> | undefined;
let server: ServerProcess;

export async function run(
  { request, wantsProgress, launch }: StdioTask,
  ctx: Context,
): Promise<ServerReply | object> {
  let client: Client;
  try {
    client = await (connecting ??= connect(launch!, ctx.config as McpServerConfig));
  } catch (error) {
    return ended(
      'ENDED_BEFORE_REQUEST',
      `${server.ending ?? `failed (${(error as Error).message})`}\n${server.stderr}`,
    );
  }
  if (server.ending) return ended('ENDED_BEFORE_REQUEST', server.ending);
  try {
    const onProgress = wantsProgress ? ctx.progress : undefined;
    return await sendRequest(client, request, { signal: ctx.signal, onProgress });
  } catch (error) {
    if (server.ending) return ended('ENDED_DURING_REQUEST', server.ending);
    throw error;
  }
}

/** As a handler's failure, the text reaches the caller without secrets, stack traces or host paths. */
function ended(code: EndedCode, how: string): object {
  return { success: false, error_code: code, error_message: how };
}

/** Some servers exit on any request before `initialize`, so the newer `server/discover` is only the second choice. */
async function connect(launch: StdioLaunch, config: McpServerConfig): Promise<Client> {
  try {
    return await connectClient((server = new ServerProcess(launch, config)), 'legacy', launch.clientVersion);
  } catch (error) {
    if (!(error instanceof ProtocolError)) throw error;
    return connectClient((server = new ServerProcess(launch, config)), 'auto', launch.clientVersion);
  }
}

/** The client's own stdio transport would round integers beyond 2^53, and does not say how the process ended. */
class ServerProcess implements Transport {
  onmessage?: Transport['onmessage'];
  onclose?: Transport['onclose'];
  /** Set once the process has ended, for example to `exited with code 1`. */
  ending: string | undefined;
  stderr = '';
  readonly #child: ChildProcessWithoutNullStreams;

  constructor({ command: [program = '', ...args], env }: StdioLaunch, config: McpServerConfig) {
    const { HOME } = process.env;
    const expand = (text: string): string =>
      text.replace(/\$\{(\w+)\}/g, (placeholder, name: string) => process.env[name] ?? placeholder);
    const compiled = (arg: string): string | undefined =>
      program === 'node' ? new Map(Object.entries(config.modules)).get(arg.replace(/^\.\//, '')) : undefined;
    const variables = Object.entries(env).map(([name, value]) => [name, expand(value)] as const);
    this.#child = spawn(
      (/^python3?$/.test(program) && config.python) || expand(program),
      args.map((arg) => compiled(arg) ?? expand(arg)),
      { cwd: config.root, env: { ...process.env, TMPDIR: HOME, ...Object.fromEntries(variables) } },
    );
    this.#child.stdin.on('error', () => {});
    this.#child.stderr.setEncoding('utf8').on('data', (text: string) => {
      this.stderr = (this.stderr + text).slice(-STDERR_CHARS);
      process.stderr.write(text);
    });
    this.#child.on('error', ({ code }: NodeJS.ErrnoException) =>
      this.#end(`could not be run (${program}: ${code})`),
    );
  }

  start(): Promise<void> {
    const reading = this.#read();
    this.#child.once('exit', (code, signal) => {
      this.ending = signal ? `was killed by ${signal}` : `exited with code ${code}`;
      const drained = Promise.all([reading, once(this.#child, 'close')]);
      void Promise.race([drained, delay(PIPE_WAIT_MS)]).then(() => this.#end(this.ending!));
    });
    return Promise.resolve();
  }

  send(message: JSONRPCMessage): Promise<void> {
    this.#child.stdin.write(`${stringifyJson(message)}\n`);
    return Promise.resolve();
  }

  close(): Promise<void> {
    this.#child.kill('SIGKILL');
    return Promise.resolve();
  }

  /** Many servers also print ordinary text to standard output. It goes to the log. */
  async #read(): Promise<void> {
    const lines: string[] = [];
    const add = byLines((bytes) => lines.push(bytes.toString()));
    for await (const chunk of this.#child.stdout) {
      add(chunk as Buffer);
      for (const line of lines.splice(0).flatMap((text) => text.split('\n').filter(Boolean))) {
        const message = tryParseJson(line);
        if (isJsonObject(message) && message.jsonrpc === '2.0') this.onmessage?.(message as JSONRPCMessage);
        else console.log(line);
        // The client handles a notification a moment later, and drops progress that its response has overtaken.
        await Promise.resolve();
      }
    }
  }

  #end(ending: string): void {
    this.ending = ending;
    this.onclose?.();
  }
}
