import type { Call } from '../../core/call.ts';
import { Failure } from '../../core/errors.ts';
import type { ServerReply, ServerRequest } from '../../guest/mcp-client.ts';
import type { Skill } from '../../skill/skill.ts';
import type { McpImplementation } from './definition.ts';

/** One MCP session. It connects on its first request. */
export interface Connection {
  /** Rejects with a `Failure`, whose `origin` is `load` if the server certainly did not act on the request. */
  request(run: ToolRun, request: ServerRequest): Promise<ServerReply>;
  /** The server has ended the session, or it could not be opened. */
  readonly isClosed: boolean;
  /** Never rejects. */
  close(): Promise<void>;
}

export interface ToolRun {
  readonly call: Call;
  readonly skill: Skill<McpImplementation>;
}

/** Waits for a connection that other calls may be waiting for too. Nothing has been sent if this rejects. */
export function untilCancelled<Value>(connecting: Promise<Value>, call: Call): Promise<Value> {
  return new Promise((resolve, reject) => {
    const fail = (thrown: unknown): void => reject(Failure.from(thrown).with({ origin: 'load' }));
    void connecting.then(resolve, fail).finally(call.onCancel(fail));
  });
}
