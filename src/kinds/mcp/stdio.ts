import { Call } from '../../core/call.ts';
import { type ErrorCode, Failure } from '../../core/errors.ts';
import { packageVersion } from '../../core/files.ts';
import type { ServerReply, ServerRequest } from '../../guest/mcp-client.ts';
import type { EndedCode, StdioLaunch, StdioTask } from '../../guest/node/mcp.entry.ts';
import type { WorkerLease } from '../../sandbox/pool/lease.ts';
import type { KindServices } from '../kind.ts';
import { type Connection, type ToolRun, untilCancelled } from './connection.ts';

const MISSING_PACKAGE = /ModuleNotFoundError|MODULE_NOT_FOUND|: ENOENT\)/;

/** A server that runs as the child of a leased worker, which confines it, limits it and ends it. */
export class StdioConnection implements Connection {
  isClosed = false;
  readonly #launch: StdioLaunch;
  readonly #sandbox: KindServices['sandbox'];
  #lease: Promise<WorkerLease> | undefined;
  #hasStarted = false;

  constructor(server: Omit<StdioLaunch, 'clientVersion'>, { sandbox }: Pick<KindServices, 'sandbox'>) {
    this.#launch = { ...server, clientVersion: packageVersion };
    this.#sandbox = sandbox;
  }

  async request(run: ToolRun, request: ServerRequest): Promise<ServerReply> {
    const { call, skill } = run;
    const lease = await untilCancelled((this.#lease ??= this.#acquire(run)), call);
    const launch = this.#hasStarted ? undefined : this.#launch;
    const input: StdioTask = { request, wantsProgress: !!call.onEvent, launch };
    try {
      const { data } = await lease.run({ call, input, serve: denyHostRequest });
      this.#hasStarted = true;
      return data as ServerReply;
    } catch (thrown) {
      throw this.#failureOf(Failure.from(thrown), skill.groupId ?? skill.id);
    }
  }

  #failureOf(failure: Failure, serverId: string): Failure {
    const { message, interrupted } = failure;
    const code = failure.code as EndedCode | ErrorCode;
    this.isClosed ||= code.startsWith('ENDED_') || code === 'UNAVAILABLE';
    if (code === 'ENDED_DURING_REQUEST')
      return new Failure('UNEXPECTED_ERROR', `The MCP server ${message}. The next call starts it again.`, {
        interrupted: true,
      });
    if (code === 'ENDED_BEFORE_REQUEST') {
      const hint = MISSING_PACKAGE.test(message)
        ? `\nIf a package is missing, run: skillhost deps ${serverId}`
        : '';
      return new Failure('UNAVAILABLE', `The MCP server did not start: it ${message}${hint}`, {
        origin: 'load',
      });
    }
    // Unless it was interrupted, a task that fails in one of these ways never left the lease's queue.
    const wasQueued = ['UNAVAILABLE', 'OVERLOADED', 'CANCELLED'].includes(code) && !interrupted;
    return failure.with({ origin: wasQueued ? 'load' : undefined });
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.#lease?.then(
      (lease) => lease.release(),
      () => {},
    );
  }

  /** Other calls may be waiting for the same worker, so cancelling the first one does not end the wait. */
  async #acquire({ call: { caller, purpose, effectsAllowed }, skill }: ToolRun): Promise<WorkerLease> {
    try {
      const lease = await this.#sandbox.acquire({
        call: new Call({ caller, purpose, effectsAllowed }),
        skill: { ...skill, id: skill.groupId ?? skill.id },
        role: 'mcp',
        // `Sessions` ends it.
        idleMs: Infinity,
      });
      void lease.ended.then(() => (this.isClosed = true));
      return lease;
    } catch (thrown) {
      this.isClosed = true;
      throw thrown;
    }
  }
}

function denyHostRequest(): Promise<never> {
  return Promise.reject(
    new Failure('PERMISSION_DENIED', 'An MCP server cannot send requests to the service.'),
  );
}
