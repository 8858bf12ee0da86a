import { chmodSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inject } from 'vitest';

/** Contents by relative path. `null` removes. */
export type Files = Record<string, string | Buffer | null>;

/** A new folder, which is removed when the whole run ends. */
export function tempFolder(): string {
  const folder = realpathSync(mkdtempSync(join(inject('scratch'), 't-')));
  chmodSync(folder, 0o755);
  return folder;
}

export function writeFiles(folder: string, files: Files): string {
  mkdirSync(folder, { recursive: true });
  for (const [path, content] of Object.entries(files)) {
    const file = join(folder, path);
    if (content === null) rmSync(file, { recursive: true, force: true });
    else {
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, content);
    }
  }
  return folder;
}

/** The files of a code skill. `manifest` is more YAML; the code is Python if it has a `def run`. */
export function codeSkill(id: string, code: string, manifest = '', folder = id): Files {
  return {
    [`${folder}/skill.yaml`]: `id: ${id}\ndescription: The ${id} skill.\n${manifest}\n`,
    [`${folder}/${/def run\(/.test(code) ? 'exec.py' : 'exec.mjs'}`]: code,
  };
}
