import type { Backend } from '../support/backend.ts';
import { codeSkill, type Files } from '../support/files.ts';

/** A workflow file with no manifest. Its first line is the first line of `yaml`. */
export function workflow(id: string, yaml: string): Files {
  return { [`${id}/workflow.yaml`]: `${yaml.replace(/^\n/, '')}\n` };
}

/** Each step of a result, as `id outcome`. */
export function outcomesOf(result: any): string[] {
  return result.steps.map((step: any) => `${step.id} ${step.outcome}`);
}

/** Skills for workflows to call. `pay` has effects, and `put` has idempotent ones. */
export function stepSkills(backend: Backend): Files {
  const visitWith = (method: string) => `import { SkillError } from 'skillhost';
    export async function run({ path, then }) {
      await fetch('${backend.url}' + path, { method: '${method}' });
      if (then === 'crash') process.exit(1);
      if (then === 'refuse') throw new SkillError('declined', 'DECLINED');
      return { path };
    }`;
  return {
    ...codeSkill('echo', 'export const run = (input) => input;', 'version: 1.2.0'),
    ...codeSkill('context', 'def run(ctx):\n    return ctx.context', 'internal: true'),
    ...codeSkill(
      'double',
      'def run(n):\n    return {"doubled": n * 2}',
      'parameters: {properties: {n: {type: integer}}, required: [n]}',
    ),
    ...codeSkill(
      'parse',
      'export const run = ({ text }) => ({ n: text.length });',
      'parameters: {properties: {text: {type: string}}, required: [text]}',
    ),
    ...codeSkill('broken', 'export function run() { throw new Error("out of stock"); }'),
    ...codeSkill('visit', visitWith('GET'), `concurrency: 16\n${backend.reads}`),
    ...codeSkill('pay', visitWith('POST'), backend.writes),
    ...codeSkill('garbled_pay', visitWith('POST'), `output_schema: {type: string}\n${backend.writes}`),
    ...codeSkill('put', visitWith('POST'), `idempotent: true\n${backend.writes}`),
  };
}
