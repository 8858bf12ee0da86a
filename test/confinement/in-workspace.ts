import { writeFileSync } from 'node:fs';
import type { clientOf } from '../support/service.ts';
import { createWorkspace } from '../workspaces/support.ts';
import { ATTEMPT } from './support.ts';

/** Puts both attempt programs in a workspace's `$SKILLS_DIR`. */
export const ATTEMPT_SKILL = {
  'workspace/SKILL.md': '# Attempts\n\nMakes attempts.',
  'workspace/skill.yaml': 'id: workspace',
  'workspace/attempt.py': ATTEMPT.python,
  'workspace/attempt.mjs': ATTEMPT.node,
};

const CODE: Record<string, (input: string) => string> = {
  python: (input) => `import json, os, runpy
attempt = runpy.run_path(os.environ["SKILLS_DIR"] + "/workspace/attempt.py")
print(json.dumps(attempt["run"](**json.loads(${JSON.stringify(input)}))))`,
  js: (input) => `const attempt = await import(process.env.SKILLS_DIR + '/workspace/attempt.mjs');
console.log(JSON.stringify(await attempt.run(${input})));`,
};

/**
 * Returns a function that makes an attempt in a new workspace, as a skill makes one in a new request folder.
 * `permissions` are granted to workspaces by reloading the policy.
 */
export function workspaceAttempts(server: ReturnType<typeof clientOf>, policyFile: string) {
  let granted = '{}';
  return async (
    language: string,
    permissions: string,
    input: { action: string; target?: unknown; how: string },
  ) => {
    if (permissions !== granted) {
      writeFileSync(policyFile, `workspaces: {permissions: ${(granted = permissions)}}`);
      await server.admin('POST', '/v1/reload');
    }
    const workspace = await createWorkspace(server, { skills: ['workspace'] });
    // A path to its own code comes from an earlier attempt, and so from another workspace.
    const text = JSON.stringify(input).replace(/ws_\w+(?=\/skills\/)/, workspace.id);
    const result = JSON.parse(await workspace.output(language, CODE[language](text)));
    // Processes may last as long as their workspace. One that gave its location stays, as a target.
    if (input.action !== 'where') await workspace.send('DELETE');
    return result;
  };
}
