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

export type Era = 'modern' | 'legacy';

/** The era of a POST that asks for work, and is well formed. Any other is for the SDK's own entry. */
export function eraOf(headers: IncomingHttpHeaders, body: Json): Era | undefined {
  if (Array.isArray(body) && body.length > MCP_LIMITS.batch) return undefined;
  const version = headers['mcp-protocol-version'] as string | undefined;
  const route = classifyInboundRequest({ httpMethod: 'POST', protocolVersionHeader: version, body });
  if (route.kind === 'modern') {
    const isWork = route.messageKind === 'request' && !FOR_THE_ENTRY.has(route.message.method);
    return isWork && version === MODERN_REVISION && isMirrored(route.message, headers) ? 'modern' : undefined;
  }
  if (route.kind !== 'legacy' || (version && !SUPPORTED_PROTOCOL_VERSIONS.includes(version)))
    return undefined;
  if (!Array.isArray(body)) return route.reason === 'no-claim' ? 'legacy' : undefined;
  const methods = body.flatMap((message) => (isJSONRPCRequest(message) ? [message.method] : []));
  return methods.length > 0 && !methods.includes('initialize') ? 'legacy' : undefined;
}

const MODERN_REVISION = '2026-07-28';
const FOR_THE_ENTRY = new Set(['initialize', 'subscriptions/listen']);

/** Which parameter the `Mcp-Name` header repeats. */
const NAMED_BY = new Map([
  ['tools/call', 'name'],
  ['prompts/get', 'name'],
  ['resources/read', 'uri'],
  ['tasks/get', 'taskId'],
  ['tasks/update', 'taskId'],
  ['tasks/cancel', 'taskId'],
]);

function isMirrored({ method, params }: JSONRPCRequest, headers: IncomingHttpHeaders): boolean {
  const parameter = NAMED_BY.get(method);
  return (
    headers['mcp-method'] === method &&
    (!parameter || headerText(headers['mcp-name']) === params?.[parameter])
  );
}

export const HEADER_MISMATCH = -32020;

/** A header's text, which may be wrapped in Base64. `undefined` if it is absent, or wrapped wrongly. */
export function headerText(header: IncomingHttpHeaders[string]): string | undefined {
  if (typeof header !== 'string') return undefined;
  const encoded = /^=\?base64\?(.*)\?=$/.exec(header)?.[1];
  if (encoded === undefined) return header;
  const bytes = Buffer.from(encoded, 'base64');
  return bytes.toString('base64') === encoded ? bytes.toString() : undefined;
}

/** A gateway may route or authorise by an argument's `x-mcp-header`, so the body may not say otherwise. */
export function checkParameterHeaders(
  schema: Json,
  sent: Json | undefined,
  headers: IncomingHttpHeaders,
): void {
  if (!isJsonObject(schema)) return;
  for (const [name, property] of Object.entries(objectOf(schema.properties))) {
    const value = memberOf(sent, name);
    const header = objectOf(property)['x-mcp-header'];
    if (typeof header !== 'string') checkParameterHeaders(property, value, headers);
    else if (!agrees(value ?? null, headers[`mcp-param-${header.toLowerCase()}`]))
      throw new ProtocolError(
        HEADER_MISMATCH,
        `The header Mcp-Param-${header} must hold the argument ${name}.`,
      );
  }
}

function agrees(value: Json, header: IncomingHttpHeaders[string]): boolean {
  if (typeof value === 'object') return value === null && header === undefined;
  // Anything else must come in Base64: a gateway could read the raw bytes in another encoding.
  if (/[^\t -~]/.test(String(header))) return false;
  const text = headerText(header);
  return text === String(value) || (/^-?\d+(\.\d+)?$/.test(text ?? '') && Number(text) === value);
}
