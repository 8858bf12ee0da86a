import { execFileSync } from 'node:child_process';
import { chmodSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { TestProject } from 'vitest/node';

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
  return () => {
    execFileSync('chmod', ['-R', 'u+rwX', scratch]);
    rmSync(scratch, { recursive: true, force: true });
  };
}

async function canConfine(runDir: string): Promise<boolean> {
  try {
    const { createLauncher } = await import('../../src/sandbox/confine/launcher.ts');
    await (await createLauncher({ confine: true, runDir })).close();
    return true;
  } catch (error) {
    if (process.env.REQUIRE_CONFINEMENT) throw error;
    return false;
  }
}
