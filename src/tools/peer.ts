import type { CallOptions } from '../core/call.ts';
import type { ToolChoice } from './offer.ts';

/** An MCP client: who it is, and how it wants the tools. */
export interface Peer {
  options: CallOptions;
  choice: Pick<ToolChoice, 'meta' | 'results' | 'tag'>;
  /** Makes a link such as `/v1/invocations/…` absolute. */
  origin: string;
}
