import type { Problem } from '../../core/problem.ts';
import type { Skill } from '../definition.ts';
import type { Expression, Node, Place, Reference, Step, Target, Template, Workflow } from './definition.ts';
import { follow, hasDefault, requiredNames, sourceOf, type Source } from './fields.ts';
import { expressionsOf, expressionsOfCondition } from './template.ts';
import { stepsOf } from './parse.ts';

export type Report = (place: Place, message: string, severity?: Problem['severity']) => void;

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
  const outputOf = ({ ref }: Target): Source => sourceOf(skillOf(ref).outputSchema);
  const inputOf = ({ inputSchema }: Skill): Source => ({ ...sourceOf(inputSchema), isInput: true });
  const request = workflow.trigger ? outputOf(workflow.trigger) : inputOf(skill);
  const outputs = new Map(workflow.steps.map((step) => [step.id, sourceOfStep(step)]));

  workflow.flow.forEach(checkNode);
  checkExpressions(expressionsOf(workflow.output), { earlier: [...outputs.keys()] });

  function sourceOfStep({ target, fallback, forEach }: Step): Source {
    const shapes = [...outputOf(target).shapes, ...(fallback ? outputOf(fallback).shapes : [])];
    return { shapes, collected: forEach !== undefined };
  }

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
      if (called.inputs) checkGivenArguments(called, called.inputs);
      else checkFilledArguments(called, visible);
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

  /** Only warnings: the step's own validation has the last word, and a fallback may be the answer to it. */
  function checkGivenArguments({ ref, place }: Target, inputs: Template): void {
    if (inputs.kind !== 'object') return;
    const schema = skillOf(ref).inputSchema;
    const given = inputs.members.map(([name]) => name);
    for (const name of given)
      if (follow(inputOf(skillOf(ref)), [name]).presence === 'impossible')
        report(place, `${ref} has no argument "${name}"`, 'warning');
    for (const name of requiredNames(schema))
      if (!given.includes(name) && !hasDefault(schema, name))
        report(place, `${ref} requires "${name}", which inputs does not give`, 'warning');
  }

  function checkFilledArguments({ ref, place }: Target, { earlier, item }: Visible): void {
    const schema = skillOf(ref).inputSchema;
    for (const name of requiredNames(schema)) {
      const presenceIn = (source: Source | undefined) => source && follow(source, [name]).presence;
      if (item && (name === 'item' || presenceIn(item) === 'declared')) continue;
      const sources = [
        { label: 'request', presence: presenceIn(request) },
        ...earlier.map((id) => ({ label: `steps.${id}.output`, presence: presenceIn(outputs.get(id)) })),
      ];
      const candidates = sources.filter(({ presence }) => presence === 'declared');
      if (candidates.length > 1) {
        const choices = candidates.map(({ label }) => `{{${label}.${name}}}`).join(' or ');
        report(place, `the argument "${name}" of ${ref} is ambiguous: ${choices}; choose one under inputs`);
      }
      const presences = [...sources.map(({ presence }) => presence), presenceIn(item)];
      if (presences.includes('declared') || presences.includes('unknown') || hasDefault(schema, name))
        continue;
      const message = `${ref} requires "${name}", which neither the request nor an earlier step declares`;
      report(place, message, presences.includes('unlisted') ? 'warning' : 'error');
    }
  }
}
