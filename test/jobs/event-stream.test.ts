import Fastify from 'fastify';
import { expect, onTestFinished, test, vi } from 'vitest';
import { sendJobEvents } from '../../src/http/routes/invocations.ts';
import type { JobEvent } from '../../src/jobs/job.ts';
import { JOB_LIMITS } from '../../src/jobs/limits.ts';

test("an idle stream has heartbeats until it ends, and a skill's text cannot forge an event", async () => {
  let speak!: () => void;
  const silence = new Promise<void>((resolve) => (speak = resolve));
  async function* events(): AsyncGenerator<JobEvent> {
    await silence;
    yield { type: 'log', seq: 1, level: 'info', message: '\n\nevent: result' };
  }
  const app = Fastify().get('/', (_request, reply) => sendJobEvents(reply, events()));
  await app.ready();
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => void vi.useRealTimers());

  const response = await app.inject({ url: '/', payloadAsStream: true });
  vi.advanceTimersByTime(2 * JOB_LIMITS.heartbeatMs);
  speak();
  const text = (await response.stream().toArray()).join('');
  const event = 'id: 1\nevent: log\ndata: {"level":"info","message":"\\n\\nevent: result"}\n\n';
  expect(text).toBe(': heartbeat\n\n'.repeat(3) + event);
  expect(vi.getTimerCount()).toBe(0);
});
