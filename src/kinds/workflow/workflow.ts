import { basename } from 'node:path';
import { Counter } from 'prom-client';
import { closestMatch } from '../../schema/values.ts';
import type { Declaration } from '../../skill/declaration.ts';
import type { Value } from '../../skill/document.ts';
import { described, raw } from '../../skill/fields.ts';
import { hasWriteGrants } from '../../skill/skill.ts';
import type { KindServices, Runner, SkillKind } from '../kind.ts';
import { WORKFLOW_LIMITS, type Step, type Target, type WorkflowImplementation } from './definition.ts';
import { workflowDiagram } from './diagram.ts';
import { linkWorkflow } from './link.ts';
import { parseWorkflow } from './parse.ts';
import { WorkflowRun } from './run.ts';

const fields = {
  trigger_skill: described(
    "The skill that a workflow runs first, on the caller's input.",
    raw({ type: 'string' }),
  ),
  steps: described('The steps of a workflow.', raw({ type: 'array', minItems: 1 })),
  output: described('The result of a workflow. Defaults to the output of the last step that ran.', raw({})),
};

/** A skill that calls other skills in declared steps. */
export const workflowKind: SkillKind<WorkflowImplementation> = {
  name: 'workflow',
  delegates: true,
  fields,
  detect(declaration: Declaration<typeof fields>) {
    const at = stepsRoot(declaration)?.at('steps') ?? incompleteWorkflowKey(declaration);
    return at && { label: 'steps', at };
  },
  parse(declaration: Declaration<typeof fields>) {
    const root = stepsRoot(declaration);
    if (!root) return incompleteWorkflowKey(declaration)?.report('error', 'a workflow needs a list of steps');
    const manifestSteps = declaration.root === root ? undefined : declaration.root?.at('steps');
    if (manifestSteps && !manifestSteps.isAbsent)
      manifestSteps.report(
        'error',
        `steps are also defined in ${basename(root.file)}; keep only one of them`,
      );
    const workflow = parseWorkflow(root);
    return workflow && { calls: workflow.refs, workflow };
  },
  hasEffects: hasWriteGrants,
  defaultTimeoutMs({ implementation: { workflow } }, timeoutMsOf) {
    const msOf = (target?: Target): number => (target ? timeoutMsOf(target.ref) : 0);
    const stepMs = (step: Step): number => mostRuns(step) * (msOf(step.target) + msOf(step.fallback));
    return workflow.steps.reduce((sum, step) => sum + stepMs(step), msOf(workflow.trigger));
  },
  describe: ({ implementation }) => ({ diagram: workflowDiagram(implementation.workflow) }),
  link: linkWorkflow,
  createRunner,
};

/** `concurrency` does not shorten the worst case, because the items may have to share one worker or one lock. */
function mostRuns({ forEach }: Step): number {
  if (!forEach) return 1;
  return forEach.items.kind === 'array' ? Math.max(1, forEach.items.items.length) : WORKFLOW_LIMITS.items;
}

/** The root value of the file that contains the steps. */
function stepsRoot({ manifest, root, workflowRoot }: Declaration<typeof fields>): Value | undefined {
  return workflowRoot ?? (manifest.steps && root);
}

/**
 * Finds a `trigger_skill`, or an empty or misspelled `steps`, in a manifest with no steps. Such a skill would
 * otherwise load as a model skill, and a model would make up the result.
 */
function incompleteWorkflowKey({
  manifest,
  root,
  handlerFile,
}: Declaration<typeof fields>): Value | undefined {
  if (handlerFile) return undefined;
  const stepsKey = root?.keys.find((key) => closestMatch(key, ['steps']));
  return manifest.trigger_skill ?? (stepsKey === undefined ? undefined : root?.at(stepsKey));
}

function createRunner({ telemetry }: KindServices): Runner<WorkflowImplementation> {
  const fallbacks = new Counter({
    name: 'skillhost_fallbacks_total',
    help: 'Workflow steps that failed and ran their fallback.',
    labelNames: ['skill', 'step'],
    registers: [telemetry.metrics],
  });
  return async (run) => {
    const { call, skill } = run;
    call.start();
    const workflowRun = new WorkflowRun(run, skill.implementation.workflow, (step) => {
      if (call.isTraffic) fallbacks.inc({ skill: skill.id, step: step.id });
    });
    return { data: await workflowRun.execute() };
  };
}
