import type { IncomingHttpHeaders } from 'node:http';
import {
  classifyInboundRequest,
  isJSONRPCRequest,
  SUPPORTED_PROTOCOL_VERSIONS,
  type JSONRPCRequest,
} from '@modelcontextprotocol/server';
import type { Json } from '../core/json.ts';
import { headerText } from './headers.ts';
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
