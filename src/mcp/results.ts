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
import { resultText, type ToolResult } from '../tools/results.ts';
import type { McpClient } from '../tools/selection.ts';
import { MCP_LIMITS } from './limits.ts';
import { isNotFound, type McpServices } from './request.ts';

/** Output files in this folder are also embedded in the result, so that a model can see a chart, for example. */
const INLINE_FOLDER = 'inline/';
const OUTPUT_FILE_URI = /\/v1\/invocations\/([\w-]{1,64})\/files\/([^]+)$/;

/** Builds an MCP result: the short form as text for the model, and the full result as structured content. */
export async function toCallToolResult(
  services: McpServices,
  client: McpClient,
  result: ToolResult,
): Promise<CallToolResult> {
  const content: CallToolResult['content'] = [{ type: 'text', text: resultText(result) }];
  // No structured content: older clients would validate it against the output schema and hide the real error.
  if (result.kind === 'error') return { content, isError: true };
  const outcome = result.kind === 'result' ? result.outcome : undefined;
  if (!outcome) return { content, structuredContent: result.modelOutput };
  const { id, version, repairs, files, data } = outcome;
  if (files) content.push(...(await fileBlocks(services, client, files)));
  return { content, structuredContent: data, _meta: { 'skillhost/call': { id, version, repairs } } };
}

export function isOutputFileUri(uri: unknown): uri is string {
  return typeof uri === 'string' && !uri.startsWith('skill://') && OUTPUT_FILE_URI.test(uri);
}

/** Implements `resources/read` for an output file. */
export async function readOutputFile(
  services: McpServices,
  client: McpClient,
  uri: string,
): Promise<ReadResourceResult> {
  try {
    return { contents: [resourceContents(uri, await loadFile(services, client, uri))] };
  } catch (error) {
    throw isNotFound(error) || error instanceof URIError ? new ResourceNotFoundError(uri) : error;
  }
}

/** Returns a file as text, with a text MIME type, if that is lossless. Otherwise returns its bytes. */
export function asResource(
  path: string,
  bytes: Buffer,
): { mimeType: string } & ({ text: string } | { bytes: Buffer }) {
  const mimeType = mimeTypeOf(path);
  if (!isUtf8(bytes) || bytes.includes(0)) return { mimeType, bytes };
  return { mimeType: /^text|json|xml|yaml/.test(mimeType) ? mimeType : 'text/plain', text: bytes.toString() };
}

export function mimeTypeOf(path: string): string {
  return mime.getType(path) ?? 'application/octet-stream';
}

/** Returns a link for each output file. The same URI works as a download URL and with `resources/read`. */
async function fileBlocks(
  services: McpServices,
  client: McpClient,
  files: readonly OutputFile[],
): Promise<ContentBlock[]> {
  const blocks: ContentBlock[] = [];
  let inlineBytesLeft: number = MCP_LIMITS.inlineBytes;
  for (const { path, size, url } of files) {
    const uri = url.startsWith('/') ? client.origin + url : url;
    if (path.startsWith(INLINE_FOLDER) && (inlineBytesLeft -= size) >= 0)
      blocks.push(inlineBlock(uri, await loadFile(services, client, uri)));
    blocks.push({ type: 'resource_link', uri, name: path, size, mimeType: mimeTypeOf(path) });
  }
  return blocks;
}

function inlineBlock(uri: string, bytes: Buffer): ContentBlock {
  const mimeType = mimeTypeOf(uri);
  const type = (['image', 'audio'] as const).find((kind) => mimeType.startsWith(kind));
  return type
    ? { type, mimeType, data: bytes.toString('base64') }
    : { type: 'resource', resource: resourceContents(uri, bytes) };
}

function resourceContents(uri: string, bytes: Buffer): ReadResourceResult['contents'][number] {
  const resource = asResource(uri, bytes);
  return 'text' in resource
    ? { uri, ...resource }
    : { uri, mimeType: resource.mimeType, blob: bytes.toString('base64') };
}

async function loadFile({ outputFiles }: McpServices, { options }: McpClient, uri: string): Promise<Buffer> {
  const [, id = '', path = ''] = OUTPUT_FILE_URI.exec(uri) ?? [];
  const { size, parts } = await outputFiles.open(id, decodeURIComponent(path), options.caller);
  if (size > MCP_LIMITS.resourceBytes)
    throw new Failure(
      'TOO_LARGE',
      `The file exceeds the resource limit of ${MCP_LIMITS.resourceBytes} bytes. Download it over HTTP.`,
    );
  return buffer(parts);
}
