import type { IncomingHttpHeaders } from 'node:http';
import {
  classifyInboundRequest,
  isJSONRPCRequest,
  type JSONRPCRequest,
  ProtocolError,
  SUPPORTED_PROTOCOL_VERSIONS,
} from '@modelcontextprotocol/server';
import { isJsonObject, type Json } from '../core/json.ts';
import { objectOf } from '../schema/keywords.ts';
import { memberOf } from '../schema/values.ts';
import { MCP_LIMITS } from './limits.ts';

/** The SDK's terms: `modern` is revision 2026-07-28, and `legacy` covers the 2025 revisions. */
export type Era = 'modern' | 'legacy';

/** The JSON-RPC error code for a header that does not match the body. */
export const HEADER_MISMATCH = -32020;

const MODERN_REVISION = '2026-07-28';
const SDK_HANDLER_METHODS = new Set(['initialize', 'subscriptions/listen']);

/** For each method, the parameter that the `Mcp-Name` header must repeat. */
const NAME_PARAMETERS = new Map([
  ['tools/call', 'name'],
  ['prompts/get', 'name'],
  ['resources/read', 'uri'],
  ['tasks/get', 'taskId'],
  ['tasks/update', 'taskId'],
  ['tasks/cancel', 'taskId'],
]);

/**
 * Returns the protocol era of an ordinary, well-formed POST. Returns `undefined` for the messages that the SDK's
 * HTTP handler must serve: handshakes, subscriptions, notifications and malformed requests.
 */
export function eraOf(headers: IncomingHttpHeaders, body: Json): Era | undefined {
  if (Array.isArray(body) && body.length > MCP_LIMITS.batch) return undefined;
  const version = headers['mcp-protocol-version'] as string | undefined;
  const route = classifyInboundRequest({ httpMethod: 'POST', protocolVersionHeader: version, body });
  if (route.kind === 'modern') {
    const isOrdinary = route.messageKind === 'request' && !SDK_HANDLER_METHODS.has(route.message.method);
    return isOrdinary && version === MODERN_REVISION && headersMatch(route.message, headers)
      ? 'modern'
      : undefined;
  }
  if (route.kind !== 'legacy' || (version && !SUPPORTED_PROTOCOL_VERSIONS.includes(version)))
    return undefined;
  if (!Array.isArray(body)) return route.reason === 'no-claim' ? 'legacy' : undefined;
  const methods = body.flatMap((message) => (isJSONRPCRequest(message) ? [message.method] : []));
  return methods.length > 0 && !methods.includes('initialize') ? 'legacy' : undefined;
}

/** Throws if an `x-mcp-header` argument differs from its header. Gateways may route or authorize by that header. */
export function checkParameterHeaders(
  schema: Json,
  args: Json | undefined,
  headers: IncomingHttpHeaders,
): void {
  if (!isJsonObject(schema)) return;
  for (const [name, property] of Object.entries(objectOf(schema.properties))) {
    const value = memberOf(args, name);
    const header = objectOf(property)['x-mcp-header'];
    if (typeof header !== 'string') checkParameterHeaders(property, value, headers);
    else if (!valueMatches(value ?? null, headers[`mcp-param-${header.toLowerCase()}`]))
      throw new ProtocolError(
        HEADER_MISMATCH,
        `The header Mcp-Param-${header} must match the argument ${name}.`,
      );
  }
}

function headersMatch({ method, params }: JSONRPCRequest, headers: IncomingHttpHeaders): boolean {
  const parameter = NAME_PARAMETERS.get(method);
  return (
    headers['mcp-method'] === method &&
    (!parameter || decodeHeader(headers['mcp-name']) === params?.[parameter])
  );
}

function valueMatches(value: Json, header: IncomingHttpHeaders[string]): boolean {
  if (typeof value === 'object') return value === null && header === undefined;
  // Anything but printable ASCII must be Base64-encoded, because a gateway could decode raw bytes differently.
  if (/[^\t -~]/.test(String(header))) return false;
  const text = decodeHeader(header);
  return text === String(value) || (/^-?\d+(\.\d+)?$/.test(text ?? '') && Number(text) === value);
}

/** Decodes a plain or `=?base64?…?=` header. Returns `undefined` if it is missing or its Base64 is invalid. */
function decodeHeader(header: IncomingHttpHeaders[string]): string | undefined {
  if (typeof header !== 'string') return undefined;
  const encoded = /^=\?base64\?(.*)\?=$/.exec(header)?.[1];
  if (encoded === undefined) return header;
  const bytes = Buffer.from(encoded, 'base64');
  return bytes.toString('base64') === encoded ? bytes.toString() : undefined;
}
