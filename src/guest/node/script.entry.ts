import { readdirSync } from 'node:fs';
import { constants } from 'node:os';
import { dirname, join } from 'node:path';
import type { Context } from '../../../types/index.d.ts';
import type { ScriptConfig } from '../protocol.ts';
import { commandFor } from './script/command.ts';
import { runProcess } from './script/process.ts';

interface ScriptOrder {
  script: string;
  args: string[];
  stdin: string;
}

/** What tools leave in their home folder, which is the request folder. */
const CACHES = ['.cache', '.npm', '__pycache__'];

/** The handler of every Agent Skill that has none of its own. The host has checked that the script is the skill's. */
export async function run(
  { script, args, stdin }: ScriptOrder,
  { config, workdir, keep, signal }: Context<ScriptConfig>,
): Promise<{ exit_code: number; stdout: string; stderr: string }> {
  const root = mirrorOf(config);
  const env = { ...process.env, TMPDIR: workdir, PWD: workdir, SKILL_DIR: root, CLAUDE_SKILL_DIR: root };
  const ended = await runProcess([...commandFor(script, { ...config, root }), ...args], {
    cwd: workdir,
    env,
    stdin,
    signal,
  });
  // All that is there, also what came with the call, so that the next call can go on from this one.
  keepFiles(workdir, keep);
  return {
    exit_code: ended.code ?? 128 + constants.signals[ended.signal ?? 'SIGKILL'],
    stdout: ended.stdout,
    // A traceback names files as the skill does, and not by the host's paths.
    stderr: [root, config.root].reduce(
      (text, folder) => text.replaceAll(`file://${folder}/`, '').replaceAll(`${folder}/`, ''),
      ended.stderr,
    ),
  };
}

function keepFiles(folder: string, keep: Context['keep']): void {
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.isFile()) keep(path);
    else if (entry.isDirectory() && !CACHES.includes(entry.name)) keepFiles(path, keep);
  }
}

/** The copy of the skill that is laid out for Node. All scripts run from it, since any of them may start Node. */
function mirrorOf({ root, modules }: ScriptConfig): string {
  const [path, copy] = Object.entries(modules)[0] ?? [];
  return path && copy ? path.split('/').reduce((folder) => dirname(folder), copy) : root;
}
