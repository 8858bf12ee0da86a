import { Counter } from 'prom-client';
import type { Telemetry } from '../../core/telemetry.ts';
import type { Runner } from '../kind.ts';
import { Flow } from './run.ts';

export function createWorkflowRunner(telemetry: Telemetry): Runner {
  const fallbacks = new Counter({
    name: 'skillhost_fallbacks_total',
    help: 'Workflow steps that failed and were handed to their fallback.',
    labelNames: ['skill', 'step'],
    registers: [telemetry.metrics],
  });
  return async (run) => {
    const { call, skill } = run;
    if (skill.implementation.kind !== 'workflow') throw new Error(`${skill.id} is not a workflow.`);
    call.start();
    const flow = new Flow(run, skill.implementation.workflow, (step) => {
      if (call.isTraffic) fallbacks.inc({ skill: skill.id, step: step.id });
    });
    return { data: await flow.perform(), validated: true };
  };
}
