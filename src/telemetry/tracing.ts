import type { Call } from '../core/call.ts';
import type { Outcome } from '../core/outcome.ts';

export interface Tracing {
  /** Opens the call's span and makes it the parent of what the call does. Returns the way to end it. */
  begin(call: Call, skillId: string): (outcome: Outcome) => void;
  close(): Promise<void>;
}

const TRACEPARENT = /^00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}$/;

export function validTraceparent(header: unknown): string | undefined {
  return typeof header === 'string' && TRACEPARENT.test(header) ? header : undefined;
}

/** Loads the OpenTelemetry SDK only when the standard variables ask for an export. */
export async function openTracing(env: NodeJS.ProcessEnv): Promise<Tracing | undefined> {
  const asked =
    env.OTEL_EXPORTER_OTLP_ENDPOINT || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || env.OTEL_TRACES_EXPORTER;
  if (!asked || env.OTEL_TRACES_EXPORTER === 'none' || env.OTEL_SDK_DISABLED === 'true') return undefined;
  const { exportSpans } = await import('./spans.ts');
  return exportSpans(env);
}
