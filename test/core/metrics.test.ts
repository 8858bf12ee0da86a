import { Counter, Histogram, Registry } from 'prom-client';
import { expect, onTestFinished, test } from 'vitest';
import { createCounter, createHistogram } from '../../src/core/metrics.ts';
import { codeSkill } from '../support/files.ts';
import { startService } from '../support/service.ts';

test('calls are counted and logged, and no label is a value that a caller chose', async () => {
  const code = `export function run({ code }) { console.log('hello'); return code ? { success: false, error_code: code, error_message: 'no' } : {}; }`;
  const s = await startService({ skills: codeSkill('job', code, 'version: 1.2.0') });
  onTestFinished(() => s.close());
  const { id } = await s.invoke('job');
  await s.invoke('job', "{'code': 'CHOSEN_CODE'}");
  await s.invoke('CHOSEN_SKILL');
  await s.http.get('/CHOSEN_PATH');

  const { text } = await s.http.get('/metrics').expect('content-type', /^text\/plain/);
  expect(text.split('\n')).toEqual(
    expect.arrayContaining([
      'skillhost_invocations_total{skill="job",version="1.2.0",code="OK"} 1',
      'skillhost_invocations_total{skill="job",version="1.2.0",code="EXEC_FAILED"} 1',
      'skillhost_invocations_total{skill="",version="",code="SKILL_NOT_FOUND"} 1',
      'skillhost_invocation_duration_seconds_count{skill="job"} 2',
      'skillhost_repairs_total{skill="job"} 1',
      'skillhost_invocations_in_flight 0',
      'skillhost_http_requests_total{method="POST",route="/v1/skills/:ref/invoke",status="200"} 1',
      expect.stringMatching(/^process_resident_memory_bytes \d+/),
    ]),
  );
  expect(text).not.toContain('CHOSEN');
  expect(s.logs.filter((line) => line.id === id)).toMatchObject([
    { msg: 'hello' },
    { msg: 'call', code: 'OK' },
  ]);
});

test("counters and histograms are exported exactly as prom-client's own are", async () => {
  const [ours, theirs] = [new Registry(), new Registry()];
  const registers = [theirs];
  const buckets = [0.5, 1, 10];
  const calls = { name: 'calls_total', help: 'Calls.', labelNames: ['skill', 'status'] };
  const time = { name: 'time_seconds', help: 'Time.', labelNames: ['skill'] };
  const unused = { name: 'unused_seconds', help: 'Never observed.' };
  const [count, observe] = [createCounter(ours, calls), createHistogram(ours, time, buckets)];
  const [counter, histogram] = [
    new Counter({ ...calls, registers }),
    new Histogram({ ...time, buckets, registers }),
  ];
  createHistogram(ours, unused, buckets);
  new Histogram({ ...unused, buckets, registers });

  for (const [at, seconds] of [0, 0.5, 0.75, 1, 10, 11, 0.25, 300].entries()) {
    const [skill, status] = [at % 3 ? 'plain' : 'with "quotes"\n', at % 2 ? 200 : 500];
    count(skill, status);
    counter.inc({ skill, status });
    observe(seconds, skill);
    histogram.observe({ skill }, seconds);
  }
  expect(await ours.metrics()).toBe(await theirs.metrics());
});
