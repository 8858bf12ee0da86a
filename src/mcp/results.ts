import { isUtf8 } from 'node:buffer';
import { buffer } from 'node:stream/consumers';
import {
  type CallToolResult,
  type ContentBlock,
  type ReadResourceResult,
  ResourceNotFoundError,
} from '@modelcontextprotocol/server';
import mime from 'mime';
import { Failure } from '../core/errors.ts';
import type { OutputFile } from '../core/outcome.ts';
import { textOf, type ToolResult } from '../tools/results.ts';
import type { McpClient } from '../tools/selection.ts';
import { MCP_LIMITS } from './limits.ts';
import { isNotFound } from './request.ts';
import type { McpParts } from './server.ts';

/** The short form as text for the model, and the whole as structured content for the program. */
export async function toolResult(
  parts: McpParts,
  peer: McpClient,
  answer: ToolResult,
): Promise<CallToolResult> {
  const content: CallToolResult['content'] = [{ type: 'text', text: textOf(answer) }];
  // With structured content, older clients would check an error against the output schema and hide it.
  if (answer.kind === 'error') return { content, isError: true };
  const outcome = answer.kind === 'result' ? answer.outcome : undefined;
  if (!outcome) return { content, structuredContent: answer.shown };
  const { id, version, repairs, files, data } = outcome;
  if (files) content.push(...(await fileBlocks(parts, peer, files)));
  return { content, structuredContent: data, _meta: { 'skillhost/call': { id, version, repairs } } };
}

/** A file that a skill keeps in this folder is sent within the result too, so that a model can see a chart. */
const INLINE_FOLDER = 'inline/';
const KEPT_FILE = /\/v1\/invocations\/([\w-]{1,64})\/files\/([^]+)$/;

/** A link for each kept file. It serves both as a download and for `resources/read`. */
export async function fileBlocks(
  parts: McpParts,
  peer: McpClient,
  files: readonly OutputFile[],
): Promise<ContentBlock[]> {
  const blocks: ContentBlock[] = [];
  let room: number = MCP_LIMITS.inlineBytes;
  for (const { path, size, url } of files) {
    const uri = url.startsWith('/') ? peer.origin + url : url;
    if (path.startsWith(INLINE_FOLDER) && (room -= size) >= 0)
      blocks.push(await inlineBlock(parts, peer, uri));
    blocks.push({ type: 'resource_link', uri, name: path, size, mimeType: mimeTypeOf(path) });
  }
  return blocks;
}

export function isKeptFile(uri: unknown): uri is string {
  return typeof uri === 'string' && !uri.startsWith('skill://') && KEPT_FILE.test(uri);
}

export async function readKeptFile(
  parts: McpParts,
  peer: McpClient,
  uri: string,
): Promise<ReadResourceResult> {
  try {
    return { contents: [contentsOf(uri, await load(parts, peer, uri))] };
  } catch (thrown) {
    throw isNotFound(thrown) || thrown instanceof URIError ? new ResourceNotFoundError(uri) : thrown;
  }
}

export function mimeTypeOf(path: string): string {
  return mime.getType(path) ?? 'application/octet-stream';
}

/** A file's bytes as text where that loses nothing, and with a type that says so. */
export function asResource(
  path: string,
  bytes: Buffer,
): { mimeType: string } & ({ text: string } | { bytes: Buffer }) {
  const mimeType = mimeTypeOf(path);
  if (!isUtf8(bytes) || bytes.includes(0)) return { mimeType, bytes };
  return { mimeType: /^text|json|xml|yaml/.test(mimeType) ? mimeType : 'text/plain', text: bytes.toString() };
}

async function load({ keptFiles }: McpParts, { options }: McpClient, uri: string): Promise<Buffer> {
  const [, id = '', path = ''] = KEPT_FILE.exec(uri) ?? [];
  const { size, parts } = await keptFiles.open(id, decodeURIComponent(path), options.caller);
  if (size > MCP_LIMITS.resourceBytes)
    throw new Failure(
      'TOO_LARGE',
      `A resource holds at most ${MCP_LIMITS.resourceBytes} bytes; download this one over HTTP.`,
    );
  return buffer(parts);
}

function contentsOf(uri: string, bytes: Buffer): ReadResourceResult['contents'][number] {
  const resource = asResource(uri, bytes);
  return 'text' in resource
    ? { uri, ...resource }
    : { uri, mimeType: resource.mimeType, blob: bytes.toString('base64') };
}

async function inlineBlock(parts: McpParts, peer: McpClient, uri: string): Promise<ContentBlock> {
  const bytes = await load(parts, peer, uri);
  const mimeType = mimeTypeOf(uri);
  const type = (['image', 'audio'] as const).find((kind) => mimeType.startsWith(kind));
  return type
    ? { type, mimeType, data: bytes.toString('base64') }
    : { type: 'resource', resource: contentsOf(uri, bytes) };
}
