import { argumentsText } from '../core/arguments.ts';
import type { CallOptions } from '../core/call.ts';
import { parseJson, stringifyJson } from '../core/json.ts';
import type { CallFile } from '../core/outcome.ts';
import type { InvokeRequest, Prepared } from '../invoke/request.ts';
import type { JobRow } from '../store/jobs/tables.ts';
import type { JobParts } from './parts.ts';

/** What a job keeps of its request. The arguments stay as they came, and are prepared again to the same input. */
interface StoredRequest {
  call: Pick<CallOptions, 'caller' | 'context' | 'sessionId' | 'traceparent'>;
  arguments: string;
  files: { path: string; size: number }[];
}

/** All that a job needs to run. */
export interface Work {
  call: StoredRequest['call'];
  request: Omit<InvokeRequest, 'call'>;
}

export function workOf(
  { request, skill, catalog }: Prepared,
  files: readonly CallFile[],
): Work & { text: string } {
  const { caller, context, sessionId, traceparent } = request.call;
  const stored: StoredRequest = {
    call: { caller, context, sessionId, traceparent },
    arguments: argumentsText(request.arguments),
    files: files.map(({ path, content }) => ({ path, size: content.length })),
  };
  const received = { source: 'text', text: stored.arguments } as const;
  return {
    call: stored.call,
    request: { target: skill, catalog, arguments: received, files },
    text: stringifyJson(stored),
  };
}

export async function restoreWork({ versions, reads }: JobParts, row: JobRow): Promise<Work> {
  const stored = parseJson(row.request!, Infinity) as unknown as StoredRequest;
  const { skill, catalog } = await versions.restore(row.retained!);
  const files = await reads.inputFiles(row.id, stored.files);
  const received = { source: 'text', text: stored.arguments } as const;
  return { call: stored.call, request: { target: skill, catalog, arguments: received, files } };
}
