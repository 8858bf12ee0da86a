import { mkdir } from 'node:fs/promises';
import { Failure } from '../../core/errors.ts';
import { folderFull } from '../folders.ts';
import type { ExitStatus, LaunchedProcess, Launcher } from '../launch.ts';
import type { Program } from '../program/program.ts';
import { outOfMemory } from '../results.ts';
import type { Worker } from './worker.ts';

/** `root` is the one folder that the process may write, beyond the skill's grants. */
export async function startProcess(
  { launch }: Program,
  root: string,
  launcher: Launcher,
): Promise<LaunchedProcess> {
  await mkdir(root, { recursive: true });
  const env = { HOME: root, TMPDIR: root, ...launch.env };
  return launcher.launch({ ...launch, env, cwd: root, write: [root] });
}

export function startFailure(detail: string): Failure {
  return new Failure('UNAVAILABLE', 'A worker could not be started; the log says why.', { detail });
}

/** Why a worker ended by itself. */
export function deathOf({ program, conversation, readyMs }: Worker, exit: ExitStatus | undefined): Failure {
  const how = exit?.signal ?? `exit code ${exit?.code}`;
  if (readyMs === Infinity) return startFailure(`it ended with ${how}`);
  if (exit?.signal === 'SIGXFSZ') return folderFull();
  if (exit?.signal && conversation.ranOutOfMemory) return outOfMemory(program);
  return new Failure('UNEXPECTED_ERROR', `The skill's worker died (${how}).`);
}
