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
import type { Json } from '../core/json.ts';
import type { OutputFile } from '../core/outcome.ts';
import type { Attachment } from '../tools/attachments.ts';
import { OUTPUT_FILE_URL, resultText, type ToolResult } from '../tools/results.ts';
import type { McpClient } from '../tools/selection.ts';
import { requireWorkspaces } from '../workspaces/workspaces.ts';
import { MCP_LIMITS } from './limits.ts';
import { isNotFound, type McpServices } from './request.ts';

const WORKSPACE_FILE_URL = /\/v1\/workspaces\/(\w{1,64})\/files\/([^]+)$/;

/** Builds an MCP result: the short form as text for the model, and the full result as structured content. */
export function toCallToolResult(client: McpClient, result: ToolResult): CallToolResult {
  const content: CallToolResult['content'] = [{ type: 'text', text: resultText(result) }];
  // No structured content: older clients would validate it against the output schema and hide the real error.
  if (result.kind === 'error') return { content, isError: true };
  const structured = (value: Json): object =>
    client.choice.structured === false ? {} : { structuredContent: value };
  if (result.kind === 'job') return { content, ...structured(result.modelOutput) };
  const { outcome, attachments = [] } = result;
  content.push(...fileBlocks(client, outcome?.files ?? [], attachments));
  if (!outcome) return { content, ...(attachments.length === 0 && structured(result.modelOutput)) };
  const { id, version, repairs, data } = outcome;
  return { content, ...structured(data), _meta: { 'skillhost/call': { id, version, repairs } } };
}

export function isOutputFileUri(uri: unknown): uri is string {
  return (
    typeof uri === 'string' &&
    !uri.startsWith('skill://') &&
    (OUTPUT_FILE_URL.test(uri) || WORKSPACE_FILE_URL.test(uri))
  );
}

/** Implements `resources/read` for an output file, or a file in a workspace. */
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

/** Returns the attachments, then a link for each output file. A link works as a URL and with `resources/read`. */
function fileBlocks(
  { origin }: McpClient,
  files: readonly OutputFile[],
  attachments: Attachment[],
): ContentBlock[] {
  const links = files.map(({ path, size, url }) => ({
    type: 'resource_link' as const,
    uri: url.startsWith('/') ? origin + url : url,
    name: path,
    size,
    mimeType: mimeTypeOf(path),
  }));
  const embedded = attachments.flatMap(({ path, bytes, imageType }): ContentBlock[] => {
    const mimeType = imageType ?? mimeTypeOf(path);
    if (imageType || mimeType.startsWith('audio/'))
      return [{ type: imageType ? 'image' : 'audio', mimeType, data: bytes.toString('base64') }];
    const uri = links.find(({ name }) => name === path)?.uri;
    const resource = uri && resourceContents(uri, bytes);
    // Clients pass a blob with an image type to the provider, which would reject this one.
    return !resource || ('blob' in resource && mimeType.startsWith('image/'))
      ? []
      : [{ type: 'resource', resource }];
  });
  return [...embedded, ...links];
}

function resourceContents(uri: string, bytes: Buffer): ReadResourceResult['contents'][number] {
  const resource = asResource(uri, bytes);
  return 'text' in resource
    ? { uri, ...resource }
    : { uri, mimeType: resource.mimeType, blob: bytes.toString('base64') };
}

async function loadFile(
  { outputFiles, workspaces }: McpServices,
  { options }: McpClient,
  uri: string,
): Promise<Buffer> {
  const inWorkspace = WORKSPACE_FILE_URL.exec(uri);
  const [, id = '', encoded = ''] = inWorkspace ?? OUTPUT_FILE_URL.exec(uri) ?? [];
  const [path, { caller }] = [decodeURIComponent(encoded), options];
  const { size, parts } = await (inWorkspace
    ? requireWorkspaces(workspaces, caller).openFile(id, caller, path)
    : outputFiles.open(id, path, caller));
  if (size > MCP_LIMITS.resourceBytes)
    throw new Failure(
      'TOO_LARGE',
      `The file exceeds the resource limit of ${MCP_LIMITS.resourceBytes} bytes. Download it over HTTP.`,
    );
  return buffer(parts);
}
