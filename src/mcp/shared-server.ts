import type {
  JSONRPCMessage,
  JSONRPCRequest,
  McpServer,
  RequestId,
  Transport,
} from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import type { Era } from './headers.ts';
import type { McpRequest, RequestLookup } from './request.ts';

/** One long-lived SDK server that handles the requests of all HTTP clients of one protocol era. */
export interface SharedServer {
  /** `onMessage` receives the request's notifications, then its response. Returns a cancel function. */
  send(message: JSONRPCRequest, request: McpRequest, onMessage: MessageListener): () => void;
}

type MessageListener = (message: JSONRPCMessage) => void;

interface PendingRequest {
  request: McpRequest;
  /** The id that the client chose. Clients can choose the same id, so the server sees a unique one instead. */
  originalId: RequestId;
  onMessage: MessageListener;
}

/**
 * The SDK's HTTP handler builds a server, a transport and web streams for every request, which is slow. Its
 * `serveStdio` keeps one server and accepts any transport, so this function gives it an in-memory one.
 *
 * The SDK does not document this use. It relies on the following, and shared-server.test.ts checks each point:
 * - One server handles all requests, concurrently, without an `initialize` handshake.
 * - A handler sees the request id that the transport delivered.
 * - Client capabilities are read from each request and are not remembered.
 * - A handler's notifications reach the transport with `relatedRequestId`.
 * - A cancellation aborts only the request that it names, and does not change the server's era.
 */
export function startSharedServer(
  era: Era,
  createServer: (requestOf: RequestLookup) => McpServer,
): SharedServer {
  const pending = new Map<RequestId | undefined, PendingRequest>();
  let lastId = 0;

  const requestOf: RequestLookup = ({ mcpReq }) => {
    const entry = pending.get(mcpReq.id);
    if (!entry) throw new Error('The request was cancelled.');
    return entry.request;
  };

  const transport: Transport = {
    start: () => Promise.resolve(),
    close: () => Promise.resolve(transport.onclose?.()),
    send(message, options) {
      if ('method' in message) pending.get(options?.relatedRequestId)?.onMessage(message);
      else {
        const entry = pending.get(message.id);
        pending.delete(message.id);
        entry?.onMessage({ ...message, id: entry.originalId });
      }
      return Promise.resolve();
    },
  };

  // A cancellation has no protocol version, so without `reject` it could switch the modern server to the legacy era.
  serveStdio(() => createServer(requestOf), { transport, legacy: era === 'modern' ? 'reject' : 'serve' });

  return {
    send(message, request, onMessage) {
      const id = ++lastId;
      pending.set(id, { request, originalId: message.id, onMessage });
      transport.onmessage?.({ ...message, id });
      return () => {
        if (!pending.delete(id)) return;
        transport.onmessage?.({
          jsonrpc: '2.0',
          method: 'notifications/cancelled',
          params: { requestId: id },
        });
      };
    },
  };
}
