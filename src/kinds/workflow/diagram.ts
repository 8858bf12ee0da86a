import { textOf } from '../../core/json.ts';
import { idOf } from '../../core/ref.ts';
import type { Condition, Template } from '../../skill/template.ts';
import type { Node, Step, Workflow } from './definition.ts';

/** An edge that has no target yet, such as `n1 -->`. */
type OpenEdge = string;

/** Renders a workflow as a Mermaid flowchart. */
export function workflowDiagram({ trigger, flow }: Workflow): string {
  const lines = ['flowchart TD'];
  let count = 0;

  // Node names are generated, because a step id can be a Mermaid keyword such as `end`.
  function box(open: string, label: string[], close: string, incoming: OpenEdge[]): string {
    const name = `n${count++}`;
    lines.push(`  ${name}${open}"${label.map(escapeLabel).join('<br>')}"${close}`);
    lines.push(...incoming.map((edge) => `  ${edge} ${name}`));
    return name;
  }

  function draw(incoming: OpenEdge[], node: Node): OpenEdge[] {
    if (node.when.length === 0) return drawBody(incoming, node);
    const decision = box('{', node.when.map(conditionText), '}', incoming);
    return [...drawBody([`${decision} -->|yes|`], node), `${decision} -->|no|`];
  }

  function drawBody(incoming: OpenEdge[], node: Node): OpenEdge[] {
    if (node.kind === 'step') return drawStep(incoming, node);
    if (node.kind === 'serial') return node.nodes.reduce(draw, incoming);
    return node.nodes.flatMap((branch) => draw(incoming, branch));
  }

  function drawStep(incoming: OpenEdge[], { id, target, fallback, forEach }: Step): OpenEdge[] {
    const label = [id === idOf(target.ref) ? target.ref : `${id}: ${target.ref}`];
    const loop = forEach && [
      `for each of ${templateText(forEach.items)}`,
      ...forEach.filter.map((condition) => `where ${conditionText(condition)}`),
    ];
    const step = loop ? box('[[', [...label, ...loop], ']]', incoming) : box('[', label, ']', incoming);
    if (!fallback) return [`${step} -->`];
    return [`${step} -->`, `${box('[', [fallback.ref], ']', [`${step} -.->|fallback|`])} -->`];
  }

  let start = box('([', ['input'], '])', []);
  if (trigger) start = box('[', [trigger.ref], ']', [`${start} -->`]);
  box('([', ['output'], '])', flow.reduce(draw, [`${start} -->`]));
  return lines.join('\n');
}

function conditionText(condition: Condition): string {
  const operand =
    condition.operator === 'matches' ? condition.pattern.pattern() : templateText(condition.operand);
  return `${templateText(condition.value)} ${condition.operator} ${operand}`;
}

function templateText(template: Template): string {
  if (template.kind === 'expression') return template.expression.source.slice(2, -2).trim();
  if (template.kind !== 'constant') return '…';
  return textOf(template.value);
}

/** Mermaid interprets quotes, markup and entity codes inside a label. */
function escapeLabel(text: string): string {
  return text.replace(/["#%&<>`\\\n\r$]/g, (char) => `#${char.charCodeAt(0)};`);
}
