import type { Files } from '../support/files.ts';

/** A workflow file with no manifest. Its first line is the first line of `yaml`. */
export function workflow(id: string, yaml: string): Files {
  return { [`${id}/workflow.yaml`]: `${yaml.replace(/^\n/, '')}\n` };
}

/** Each step of a result, as `id outcome`. */
export function outcomesOf(result: any): string[] {
  return result.steps.map((step: any) => `${step.id} ${step.outcome}`);
}
