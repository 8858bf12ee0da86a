import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { serveCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';

const [traceId, spanId] = ['4bf92f3577b34da6a3ce929d0e0e4736', '00f067aa0ba902b7'];
const traceparent = `00-${traceId}-${spanId}-01`;

/** One loopback server is both the collector and the API that the inner skill fetches. */
async function traceCall(env: (url: string) => Record<string, string>) {
  const exported: string[] = [];
  const server = createServer(async (request, response) => {
    if (request.url === '/v1/traces') exported.push(await text(request));
    response.end(JSON.stringify({ traceparent: request.headers.traceparent }));
  });
  onTestFinished(() => void server.close());
  const host = `127.0.0.1:${await listenOnLoopback(server)}`;
  const skills = writeFiles(tempFolder(), {
    ...codeSkill(
      'outer',
      `export const run = (_, ctx) => ctx.invoke('inner', {});`,
      'permissions: {skills: [inner]}',
    ),
    ...codeSkill(
      'inner',
      `export const run = async () => (await fetch('http://${host}/')).json();`,
      `permissions: {network: ["${host}"]}`,
    ),
  });
  const s = await serveCli(['--skills', skills], { env: env(`http://${host}`) });
  const { data } = await s.invoke('outer', {}, { traceparent });
  await s.stop();
  return { fetched: data.traceparent, exported, calls: s.logs.filter((line) => line.msg === 'call') };
}

test('a traceparent reaches logs, sub-skills and fetch', async () => {
  const { fetched, exported, calls } = await traceCall(() => ({}));
  expect(fetched).toBe(traceparent);
  expect(calls).toMatchObject([
    { skill: 'inner', trace_id: traceId },
    { skill: 'outer', trace_id: traceId },
  ]);
  expect(exported).toEqual([]);
});

test('with the standard variables, each call is a span under its caller', async () => {
  const { fetched, exported } = await traceCall((url) => ({
    OTEL_EXPORTER_OTLP_ENDPOINT: url,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
    OTEL_SERVICE_NAME: 'under-test',
  }));
  const resources = exported.flatMap((body) => JSON.parse(body).resourceSpans);
  const [inner, outer] = resources.flatMap((resource) => resource.scopeSpans[0].spans);
  expect(outer).toMatchObject({ name: 'invoke outer', traceId, parentSpanId: spanId });
  expect(inner).toMatchObject({ name: 'invoke inner', traceId, parentSpanId: outer.spanId });
  expect(fetched).toBe(`00-${traceId}-${inner.spanId}-01`);
  expect(resources[0].resource.attributes).toContainEqual({
    key: 'service.name',
    value: { stringValue: 'under-test' },
  });
});

test('protobuf is the default encoding', async () => {
  const { exported } = await traceCall((url) => ({ OTEL_EXPORTER_OTLP_ENDPOINT: url }));
  expect(exported.join()).toContain('invoke outer');
  expect(exported[0]).not.toMatch(/^\{/);
});
