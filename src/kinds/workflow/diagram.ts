import { textOf } from '../../core/json.ts';
import { idOf } from '../../core/ref.ts';
import type { Condition, Node, Step, Template, Workflow } from './definition.ts';

/** The start of an arrow that leads to whatever comes next: `n1 -->`. */
type Exit = string;

/** The workflow as a Mermaid flowchart. */
export function workflowDiagram({ trigger, flow }: Workflow): string {
  const lines = ['flowchart TD'];
  let count = 0;

  // Names are made up, since a step's id may be a word that Mermaid reserves, such as `end`.
  function box(open: string, label: string[], close: string, entries: Exit[]): string {
    const name = `n${count++}`;
    lines.push(`  ${name}${open}"${label.map(escape).join('<br>')}"${close}`);
    lines.push(...entries.map((entry) => `  ${entry} ${name}`));
    return name;
  }

  function draw(entries: Exit[], node: Node): Exit[] {
    if (node.when.length === 0) return drawBody(entries, node);
    const choice = box('{', node.when.map(conditionText), '}', entries);
    return [...drawBody([`${choice} -->|yes|`], node), `${choice} -->|no|`];
  }

  function drawBody(entries: Exit[], node: Node): Exit[] {
    if (node.kind === 'step') return drawStep(entries, node);
    if (node.kind === 'serial') return node.nodes.reduce(draw, entries);
    return node.nodes.flatMap((branch) => draw(entries, branch));
  }

  function drawStep(entries: Exit[], { id, target, fallback, forEach }: Step): Exit[] {
    const label = [id === idOf(target.ref) ? target.ref : `${id}: ${target.ref}`];
    const loop = forEach && [
      `for each of ${templateText(forEach.items)}`,
      ...forEach.filter.map((condition) => `where ${conditionText(condition)}`),
    ];
    const step = loop ? box('[[', [...label, ...loop], ']]', entries) : box('[', label, ']', entries);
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

/** Mermaid reads quotes, markup and its own entity codes inside a label. */
function escape(text: string): string {
  return text.replace(/["#%&<>`\\\n\r$]/g, (char) => `#${char.charCodeAt(0)};`);
}
