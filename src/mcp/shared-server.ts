import type {
  JSONRPCMessage,
  JSONRPCRequest,
  RequestId,
  Transport,
  TransportSendOptions,
} from '@modelcontextprotocol/server';
import type { ExchangeOf, McpRequest } from './request.ts';

interface Pending {
  exchange: McpRequest;
  /** The id that the client chose. */
  id: RequestId;
  deliver(message: JSONRPCMessage): void;
}

/**
 * Carries the requests of all HTTP clients to one long-lived SDK server, under ids of its own.
 * The SDK's own HTTP entry builds a server, a transport and web streams for each request.
 */
export class Channel implements Transport {
  onmessage?: Transport['onmessage'];
  onclose?: () => void;
  readonly #pending = new Map<RequestId | undefined, Pending>();
  #lastId = 0;

  readonly exchangeOf: ExchangeOf = ({ mcpReq }) => {
    const pending = this.#pending.get(mcpReq.id);
    if (!pending) throw new Error('The request was cancelled.');
    return pending.exchange;
  };

  /** `deliver` gets the request's notifications and then its response. Returns the way to cancel it. */
  request(message: JSONRPCRequest, exchange: McpRequest, deliver: Pending['deliver']): () => void {
    const id = ++this.#lastId;
    this.#pending.set(id, { exchange, id: message.id, deliver });
    this.onmessage?.({ ...message, id });
    return () => {
      if (this.#pending.delete(id))
        this.onmessage?.({ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: id } });
    };
  }

  send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if ('method' in message) this.#pending.get(options?.relatedRequestId)?.deliver(message);
    else {
      const pending = this.#pending.get(message.id);
      this.#pending.delete(message.id);
      pending?.deliver({ ...message, id: pending.id });
    }
    return Promise.resolve();
  }

  start(): Promise<void> {
    return Promise.resolve();
  }

  close(): Promise<void> {
    this.onclose?.();
    return Promise.resolve();
  }
}
