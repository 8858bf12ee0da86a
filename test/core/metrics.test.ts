import { Counter, Histogram, Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { createCounter, createHistogram } from '../../src/core/metrics.ts';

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
