import type { Skill } from '../definition.ts';
import type { Expression, Node, Reference, Step, Target, Template, Workflow } from './definition.ts';
import { follow, inputOf, outputOfStep, sourceOf, type Source } from './fields.ts';
import { stepsOf } from './parse.ts';
import { checkFilledArguments, checkGivenArguments, type Report } from './step-arguments.ts';
import { expressionsOf, expressionsOfCondition } from './template.ts';

/** What a template may speak of at one point of the flow. */
interface Visible {
  earlier: readonly string[];
  item?: Source;
}

/** Checks that each template and each argument has something to draw on. */
export function checkDataFlow(
  skill: Skill,
  workflow: Workflow,
  skillOf: (ref: string) => Skill,
  report: Report,
): void {
  const request = workflow.trigger ? sourceOf(skillOf(workflow.trigger.ref).outputSchema) : inputOf(skill);
  const outputs = new Map(workflow.steps.map((step) => [step.id, outputOfStep(step, skillOf)]));

  workflow.flow.forEach(checkNode);
  checkExpressions(expressionsOf(workflow.output), { earlier: [...outputs.keys()] });

  function checkNode(node: Node): void {
    const { earlier } = stepsOf(node)[0] as Step;
    checkExpressions(node.when.flatMap(expressionsOfCondition), { earlier });
    if (node.kind !== 'step') return node.nodes.forEach(checkNode);
    const { forEach, target, fallback } = node;
    checkExpressions(expressionsOf(forEach?.items), { earlier });
    const visible = { earlier, item: forEach && sourceOfItem(forEach.items, { earlier }) };
    checkExpressions(forEach?.filter.flatMap(expressionsOfCondition) ?? [], visible);
    for (const called of fallback ? [target, fallback] : [target]) {
      checkExpressions(expressionsOf(called.inputs), visible);
      checkArguments(called, visible);
    }
  }

  function sourceOfItem(items: Template, visible: Visible): Source {
    if (items.kind !== 'expression' || items.expression.references.length === 0) return sourceOf();
    const shapes = items.expression.references.flatMap(
      (reference) => follow(sourceOfRoot(reference, visible) ?? sourceOf(), [...reference.path, 0]).shapes,
    );
    return shapes.length > 0 ? { shapes } : sourceOf();
  }

  function sourceOfRoot(reference: Reference, { earlier, item }: Visible): Source | undefined {
    if (reference.root === 'steps')
      return earlier.includes(reference.step) ? outputs.get(reference.step) : undefined;
    return { request, context: sourceOf(), item, index: item && sourceOf({ type: 'integer' }) }[
      reference.root
    ];
  }

  function checkExpressions(expressions: Expression[], visible: Visible): void {
    for (const { references, source, place } of expressions)
      for (const reference of references) {
        const root = sourceOfRoot(reference, visible);
        if (!root) {
          report(place, `${source}: ${whyUnseen(reference)}`);
          continue;
        }
        const { presence, known } = follow(root, reference.path);
        const owner = reference.root === 'steps' ? `the output of step "${reference.step}"` : reference.root;
        const field = `"${reference.path.join('.')}"${known.length > 0 ? `; it has ${known.join(', ')}` : ''}`;
        if (presence === 'impossible') report(place, `${source}: ${owner} cannot have the field ${field}`);
        if (presence === 'unlisted')
          report(place, `${source}: ${owner} does not declare the field ${field}`, 'warning');
      }
  }

  function whyUnseen(reference: Reference): string {
    if (reference.root !== 'steps') return `${reference.root} exists only in a step with for_each`;
    if (outputs.has(reference.step)) return `step "${reference.step}" has not ended by then`;
    return `unknown step "${reference.step}"; the steps are ${[...outputs.keys()].join(', ')}`;
  }

  function checkArguments(target: Target, { earlier, item }: Visible): void {
    if (target.inputs) return checkGivenArguments(target, skillOf(target.ref), report);
    const ofSteps = workflow.steps
      .filter(({ id }) => earlier.includes(id))
      .map((step) => ({
        label: `steps.${step.id}.output`,
        source: outputs.get(step.id) as Source,
        step: { target: step.target, skill: skillOf(step.target.ref) },
      }));
    const supplies = [{ label: 'request', source: request }, ...ofSteps];
    checkFilledArguments(target, skillOf(target.ref), { supplies, item }, report);
  }
}
