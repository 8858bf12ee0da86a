import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import { pipeline } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { JOB_LIMITS } from '../../src/jobs/limits.ts';
import { MCP_LIMITS } from '../../src/mcp/limits.ts';
import { follow, Gates, resultOf, submit } from '../jobs/gated.ts';
import { clientOf, startService } from '../support/service.ts';

const IDLE_MS = Math.max(JOB_LIMITS.heartbeatMs, MCP_LIMITS.keepAliveMs) + 5000;

/** Cuts a connection on which nothing has passed for a while, as load balancers do. */
async function proxyTo(target: string): Promise<string> {
  const proxy = createServer((client) => {
    client.setTimeout(IDLE_MS, () => client.destroy());
    pipeline(client, connect(Number(new URL(target).port), '127.0.0.1'), client, () => {});
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  return `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
}

test("a job's events and a slow MCP call pass a proxy that cuts idle connections", async () => {
  const gates = new Gates();
  const s = await startService({ skills: gates.skill('slow', 'concurrency: 2') });
  onTestFinished(() => s.close());
  const url = await proxyTo(s.url);
  const api = { url, ...clientOf(url) };
  const gate = gates.gate();

  const id = await submit(api, 'slow', gate.input);
  const { events, ended } = await follow(api, id);
  const called = api.request(
    'POST',
    '/mcp',
    { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'slow', arguments: gate.input } },
    { accept: 'application/json, text/event-stream' },
  );
  await gate.reached(2);
  // A long poll sends nothing, so the proxy cuts it, although it is younger than both streams.
  await expect(resultOf(api, id)).rejects.toThrow('fetch failed');
  expect(events.map(({ event }) => event)).toContain('progress');

  gate.open();
  expect((await ended).at(-1)).toMatchObject({ event: 'result', data: { success: true } });
  expect((await called).body).toContain('"structuredContent":{"says":"first"}');
});
