import { Counter, Histogram, type Registry } from 'prom-client';
import { catalogueCode } from '../core/errors.ts';
import type { Outcome } from '../core/outcome.ts';

export const DURATION_BUCKETS_SECONDS = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120];

export function createCallMetrics(registry: Registry): (outcome: Outcome) => void {
  const registers = [registry];
  const perSkill = (name: string, help: string): Counter =>
    new Counter({ name: `skillhost_${name}_total`, help, labelNames: ['skill'], registers });
  const repairs = perSkill('repairs', 'Mends made to arguments.');
  const retries = perSkill('retries', 'Attempts after the first.');
  const invocations = new Counter({
    name: 'skillhost_invocations_total',
    help: 'Finished calls, by result code.',
    labelNames: ['skill', 'version', 'code'],
    registers,
  });
  const duration = new Histogram({
    name: 'skillhost_invocation_duration_seconds',
    help: 'Run time of calls, without the wait in a queue.',
    labelNames: ['skill'],
    buckets: DURATION_BUCKETS_SECONDS,
    registers,
  });

  return (outcome) => {
    const code = outcome.success ? 'OK' : catalogueCode(outcome.error.code);
    // An unknown name is the caller's choice, so it must not become a label.
    if (outcome.version === undefined) return invocations.inc({ skill: '', version: '', code });
    const { skill, version } = outcome;
    invocations.inc({ skill, version, code });
    if (outcome.execution_ms > 0) duration.observe({ skill }, outcome.execution_ms / 1000);
    if (outcome.repairs) repairs.inc({ skill }, outcome.repairs.length);
    if (outcome.attempts) retries.inc({ skill }, outcome.attempts - 1);
  };
}
