import type { IncomingHttpHeaders } from 'node:http';
import type { ServerContext } from '@modelcontextprotocol/server';
import { argumentsAt, type Arguments, type JsonPath } from '../core/arguments.ts';
import { isJsonObject, type Json, type JsonDocument } from '../core/json.ts';
import type { Peer } from '../tools/peer.ts';

/** What a handler needs to know of a request, and the SDK does not carry. */
export interface Exchange extends Peer {
  arguments: Arguments;
  /** Only where the revision mirrors arguments in headers. */
  headers?: IncomingHttpHeaders;
}

export type ExchangeOf = (context: ServerContext) => Exchange;

/** Takes a tool's arguments out of the message at `path`. The SDK would refuse text, and lose a number's spelling. */
export function takeArguments(document: JsonDocument, path: JsonPath, message: Json): Arguments {
  const received = argumentsAt(document, [...path, 'params', 'arguments']);
  if (isJsonObject(message) && message.method === 'tools/call' && isJsonObject(message.params))
    message.params.arguments = {};
  return received;
}
