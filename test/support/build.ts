import { execFile, execFileSync } from 'node:child_process';
import { chmodSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { TestProject } from 'vitest/node';
import { createLauncher } from '../../src/sandbox/confine/launcher.ts';

declare module 'vitest' {
  interface ProvidedContext {
    scratch: string;
    /** Whether this kernel can confine a skill. Where not, services run with the sandbox off. */
    canConfine: boolean;
  }
}

/** Workers and the CLI run from dist/, so the tests build it first. */
export default async function setup(project: TestProject) {
  execFileSync(process.execPath, ['scripts/build.js'], { stdio: 'inherit' });
  const scratch = mkdtempSync(join(tmpdir(), 'skillhost-'));
  chmodSync(scratch, 0o755);
  project.provide('scratch', scratch);
  project.provide('canConfine', await canConfine(scratch));
  // Tests leave folders that even their owner cannot enter.
  return async () =>
    void (await promisify(execFile)('sh', ['-c', 'chmod -R u+rwX "$0"; rm -rf "$0"', scratch]));
}

async function canConfine(runDir: string): Promise<boolean> {
  try {
    await (await createLauncher({ confine: true, runDir })).close();
    return true;
  } catch (error) {
    if (process.env.REQUIRE_CONFINEMENT) throw error;
    return false;
  }
}
