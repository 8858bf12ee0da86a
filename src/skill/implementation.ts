import { isJsonObject } from '../core/json.ts';
import type { Implementation, SourceFile } from './definition.ts';
import { HANDLER_FILES } from './folder/layout.ts';
import type { SkillFiles } from './folder/skill-files.ts';
import type { Declaration } from './manifest/declaration.ts';
import { likelyWord } from './schema/likely-word.ts';
import type { Value } from './text/value.ts';
import { parseWorkflow } from './workflow/parse.ts';

/** What does a skill's work: its code, its steps, a model with its prompt, its scripts, or a model with its description. */
export function chooseImplementation(
  files: SkillFiles,
  { manifest, guide, top, flow }: Declaration,
): Implementation | undefined {
  const handler = files.only(HANDLER_FILES);
  if (handler && flow)
    return flow.at('steps').report('error', `a skill has steps or code, and there is ${handler} too`);
  if (handler) return { kind: 'code', entry: sourceFile(handler) };
  if (flow) return readWorkflow(flow);
  // Served without its steps, it would hand a fixed flow to a model.
  const stepsKey = top?.keys.find((key) => likelyWord(key, ['steps']));
  const orphan = manifest.trigger_skill ?? (stepsKey === undefined ? undefined : top?.at(stepsKey));
  if (orphan) return orphan.report('error', 'a workflow needs a list of steps');

  const prompt = top && files.text('prompt.md')?.trim();
  if (prompt === '') return files.problem('error', 'prompt.md', 'the file is empty');
  const instructions = [manifest.instructions, prompt].filter(Boolean).join('\n\n');
  if (instructions) return { kind: 'model', instructions };
  if (guide) return { kind: 'script', instructions: guide.body };
  if (manifest.description) return { kind: 'model', instructions: manifest.description };
  return top?.report(
    'error',
    'nothing says what to do: add exec.ts, exec.js, exec.py, prompt.md, steps or a description',
  );
}

export function sourceFile(path: string): SourceFile {
  return { language: path.endsWith('.py') ? 'python' : 'node', path };
}

function readWorkflow(top: Value): Implementation | undefined {
  const raw = isJsonObject(top.json) ? top.json : {};
  const { workflow, findings } = parseWorkflow(raw, (path) => ({
    file: top.file,
    line: top.at(...path).line,
  }));
  for (const { path, severity, message } of findings) top.at(...path).report(severity, message);
  return workflow && { kind: 'workflow', workflow };
}
