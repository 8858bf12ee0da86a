import { type Context, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { OTLPTraceExporter as JsonExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import { detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { packageVersion } from './files.ts';
import type { Call } from './call.ts';
import type { Outcome } from './outcome.ts';

export interface Tracing {
  /** Opens the call's span and makes it the parent of what the call does. Returns a function that ends it. */
  begin(call: Call, skillId: string): (outcome: Outcome) => void;
  close(): Promise<void>;
}

export function exportSpans(env: NodeJS.ProcessEnv): Tracing {
  const protocol = env.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL ?? env.OTEL_EXPORTER_OTLP_PROTOCOL;
  if (protocol === 'grpc')
    throw new Error('OTLP over gRPC is not supported: use http/protobuf or http/json.');
  const provider = new BasicTracerProvider({
    resource: resourceFromAttributes({ 'service.name': 'skillhost' }).merge(
      detectResources({ detectors: [envDetector] }),
    ),
    spanProcessors: [
      new BatchSpanProcessor(protocol === 'http/json' ? new JsonExporter() : new ProtobufExporter()),
    ],
  });
  const tracer = provider.getTracer('skillhost', packageVersion);

  return {
    begin(call, skillId) {
      const kind = call.parent ? SpanKind.INTERNAL : SpanKind.SERVER;
      const span = tracer.startSpan(`invoke ${skillId}`, { kind }, contextOf(call.traceparent));
      const { traceId, spanId, traceFlags } = span.spanContext();
      call.traceparent = `00-${traceId}-${spanId}-0${traceFlags & 1}`;
      return (outcome) => {
        const { id, skill, version } = outcome;
        span.setAttributes({ 'skillhost.id': id, 'skillhost.skill': skill, 'skillhost.version': version });
        if (!outcome.success) {
          span.setAttribute('error.type', outcome.error.code).setStatus({ code: SpanStatusCode.ERROR });
        }
        span.end();
      };
    },
    // A collector that is down must not fail the shutdown.
    close: () => provider.shutdown().catch(() => undefined),
  };
}

function contextOf(traceparent: string | undefined): Context {
  if (!traceparent) return ROOT_CONTEXT;
  const [, traceId = '', spanId = '', flags = ''] = traceparent.split('-');
  return trace.setSpanContext(ROOT_CONTEXT, {
    traceId,
    spanId,
    traceFlags: parseInt(flags, 16),
    isRemote: true,
  });
}
