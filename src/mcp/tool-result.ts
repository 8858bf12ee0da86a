import type { CallToolResult } from '@modelcontextprotocol/server';
import { textOf, type Answer } from '../tools/answer.ts';
import type { Peer } from '../tools/peer.ts';
import { fileBlocks } from './kept-files.ts';
import type { McpParts } from './server.ts';

/** The short form as text for the model, and the whole as structured content for the program. */
export async function toolResult(parts: McpParts, peer: Peer, answer: Answer): Promise<CallToolResult> {
  const content: CallToolResult['content'] = [{ type: 'text', text: textOf(answer) }];
  // With structured content, older clients would check an error against the output schema and hide it.
  if (answer.kind === 'error') return { content, isError: true };
  const outcome = answer.kind === 'result' ? answer.outcome : undefined;
  if (!outcome) return { content, structuredContent: answer.shown };
  const { id, version, repairs, files, data } = outcome;
  if (files) content.push(...(await fileBlocks(parts, peer, files)));
  return { content, structuredContent: data, _meta: { 'skillhost/call': { id, version, repairs } } };
}
