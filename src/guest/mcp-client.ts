/** Talks to an imported MCP server with the official client: from a worker over stdio, or from the service over HTTP. */
import { Client, ProtocolError, type Tool, type Transport } from '@modelcontextprotocol/client';
import type { JsonObject } from '../core/json.ts';

export type ServerRequest =
  | { method: 'tools/list' }
  | { method: 'tools/call'; name: string; arguments: JsonObject; inputSchema?: JsonObject };

/** What the server answered: a result, or a JSON-RPC error. */
export type ServerReply = { result: JsonObject } | { error: { code: number; message: string } };

export interface RequestOptions {
  signal: AbortSignal;
  /** Without it, the server is not asked for progress. */
  onProgress?: (fraction: number, message: string | undefined) => void;
  headers?: Record<string, string>;
}

/** The caller's signal is the only time limit. */
const NO_TIMEOUT = 2 ** 31 - 1;

/** It declares no capabilities, so the server cannot ask for sampling, elicitation or roots. */
export async function connectClient(
  transport: Transport,
  mode: 'legacy' | 'auto',
  version: string,
): Promise<Client> {
  const client = new Client({ name: 'skillhost', version }, { versionNegotiation: { mode }, logger: {} });
  await client.connect(transport, { timeout: NO_TIMEOUT });
  return client;
}

/** Rejects if the server gave no valid answer. */
export async function sendRequest(
  client: Client,
  request: ServerRequest,
  { signal, onProgress, headers }: RequestOptions,
): Promise<ServerReply> {
  const options = { signal, headers, timeout: NO_TIMEOUT };
  try {
    if (request.method === 'tools/list')
      return {
        result: (await client.listTools(undefined, { ...options, cacheMode: 'bypass' })) as JsonObject,
      };
    const { name, inputSchema = { type: 'object' } } = request;
    const result = await client.callTool(
      { name, arguments: request.arguments },
      {
        ...options,
        // No output schema, because the pipeline validates the result against the recorded one.
        toolDefinition: { name, inputSchema } as Tool,
        onprogress:
          onProgress &&
          (({ progress, total, message }) =>
            total ? onProgress(progress / total, message) : onProgress(0, message ?? String(progress))),
      },
    );
    return { result: result as JsonObject };
  } catch (error) {
    if (error instanceof ProtocolError) return { error: { code: error.code, message: error.message } };
    throw error;
  }
}
