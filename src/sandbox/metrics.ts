import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import type { Fleet } from './pool/fleet.ts';

export type KillReason =
  | 'timeout'
  | 'cancelled'
  | 'memory'
  | 'processes'
  | 'disk'
  | 'output'
  | 'protocol'
  | 'crashed'
  | 'spoiled'
  | 'fresh'
  | 'idle'
  | 'evicted'
  | 'shutdown';

export interface SandboxMetrics {
  coldStarts: Counter<'skill'>;
  kills: Counter<'reason'>;
  queueWait: Histogram;
}

export function sandboxMetrics(registry: Registry, fleet: () => Fleet): SandboxMetrics {
  const registers = [registry];
  new Gauge({
    name: 'skillhost_workers',
    help: 'Worker processes.',
    labelNames: ['state'],
    registers,
    collect() {
      const counts = { starting: 0, busy: 0, idle: 0 };
      for (const { state, isIdle } of fleet().workers)
        if (state !== 'killed') counts[state === 'starting' ? state : isIdle ? 'idle' : 'busy']++;
      for (const [state, count] of Object.entries(counts)) this.set({ state }, count);
    },
  });
  new Gauge({
    name: 'skillhost_queue_depth',
    help: 'Calls that wait for a worker.',
    registers,
    collect() {
      this.set(0);
      for (const { queue } of fleet().pools.values()) this.inc(queue.length);
      for (const { lineup } of fleet().workers) this.inc(lineup.waiting);
    },
  });
  return {
    coldStarts: new Counter({
      name: 'skillhost_cold_starts_total',
      help: 'Worker processes started.',
      labelNames: ['skill'],
      registers,
    }),
    kills: new Counter({
      name: 'skillhost_worker_kills_total',
      help: 'Worker processes ended.',
      labelNames: ['reason'],
      registers,
    }),
    queueWait: new Histogram({
      name: 'skillhost_queue_wait_seconds',
      help: 'How long calls waited for a worker.',
      buckets: [0.001, 0.005, 0.025, 0.1, 0.25, 1, 5, 30],
      registers,
    }),
  };
}
