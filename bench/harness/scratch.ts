import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const root = mkdtempSync(join(tmpdir(), 'skillhost-bench-'));
process.on('exit', () => rmSync(root, { recursive: true, force: true }));
let made = 0;

/** A new name, under a folder that is removed at exit. */
export function scratchPath(): string {
  return join(root, String(made++));
}
