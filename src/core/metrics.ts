/**
 * Metrics that every call updates. prom-client validates the labels and joins them into a key for each update, which
 * adds 5% to a small call. These find a series by its label values, and are read in the same registry.
 */
import type { Metric, Registry } from 'prom-client';

const DURATION_BUCKETS_SECONDS = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120];

type LabelValue = string | number;

interface MetricOptions {
  name: string;
  help: string;
  labelNames?: readonly string[];
}

interface Sample {
  metricName?: string;
  labels: Record<string, LabelValue>;
  value: number;
}

/** Returns a function that adds one to the series with these label values. */
export function createCounter(registry: Registry, options: MetricOptions): (...labels: LabelValue[]) => void {
  const countsOf = register(registry, 'counter', options, 1, (labels, [value]) => [
    { labels, value: value! },
  ]);
  return (...labels) => void countsOf(labels)[0]!++;
}

export type Observe = (value: number, ...labels: LabelValue[]) => void;

export function createHistogram(
  registry: Registry,
  options: MetricOptions,
  bounds: readonly number[] = DURATION_BUCKETS_SECONDS,
): Observe {
  const { name } = options;
  const buckets = [...bounds, '+Inf'];
  const sumIndex = buckets.length;
  const countsOf = register(registry, 'histogram', options, sumIndex + 1, (labels, counts) => {
    let total = 0;
    return [
      ...buckets.map((le, at) => ({
        metricName: `${name}_bucket`,
        labels: { le, ...labels },
        value: (total += counts[at]!),
      })),
      { metricName: `${name}_sum`, labels, value: counts[sumIndex]! },
      { metricName: `${name}_count`, labels, value: total },
    ];
  });
  return (value, ...labels) => {
    const counts = countsOf(labels);
    let bucket = 0;
    while (bucket < bounds.length && value > bounds[bucket]!) bucket++;
    counts[bucket]!++;
    counts[sumIndex]! += value;
  };
}

/** One level for each label. */
interface SeriesTree {
  children?: Map<LabelValue, SeriesTree>;
  counts?: Float64Array;
}

/** Returns a function that finds the `size` numbers of a series, and creates them on first use. */
function register(
  registry: Registry,
  type: 'counter' | 'histogram',
  { name, help, labelNames = [] }: MetricOptions,
  size: number,
  samplesOf: (labels: Sample['labels'], counts: Float64Array) => Sample[],
): (labels: LabelValue[]) => Float64Array {
  const root: SeriesTree = {};
  const readers: (() => Sample[])[] = [];
  const addSeries = (values: LabelValue[]): Float64Array => {
    const counts = new Float64Array(size);
    const labels = Object.fromEntries(labelNames.map((label, at) => [label, values[at]!]));
    readers.push(() => samplesOf(labels, counts));
    return counts;
  };
  if (labelNames.length === 0) root.counts = addSeries([]);
  const get = (): object => ({ name, help, type, values: readers.flatMap((read) => read()) });
  registry.registerMetric({ name, get } as unknown as Metric);
  return (values) => {
    let tree = root;
    for (const value of values) {
      let child = (tree.children ??= new Map<LabelValue, SeriesTree>()).get(value);
      if (!child) tree.children.set(value, (child = {}));
      tree = child;
    }
    return (tree.counts ??= addSeries(values));
  };
}
