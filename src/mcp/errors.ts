import { ProtocolError, ProtocolErrorCode } from '@modelcontextprotocol/server';
import { Failure, statusOf, type ErrorBody } from '../core/errors.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';

export function protocolError(error: ErrorBody): ProtocolError {
  const code = statusOf(error) < 500 ? ProtocolErrorCode.InvalidParams : ProtocolErrorCode.InternalError;
  return new ProtocolError(code, `${error.code}: ${error.message}`, error);
}

/** The SDK would send any error's message to the client, host paths and all. */
export async function inProtocolTerms<T>(log: Telemetry['log'], work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (thrown) {
    if (thrown instanceof ProtocolError) throw thrown;
    const { body, detail } = Failure.from(thrown);
    if (detail) log.error({ detail }, 'MCP request failed');
    throw protocolError(body);
  }
}

export function isNotFound(thrown: unknown): boolean {
  return thrown instanceof Failure && statusOf(thrown.body) === 404;
}
