import type { IncomingHttpHeaders } from 'node:http';
import { ProtocolError } from '@modelcontextprotocol/server';
import { isJsonObject, type Json } from '../core/json.ts';
import { objectOf } from '../skill/schema/keywords.ts';
import { memberOf } from '../skill/schema/pointer.ts';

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
