import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { create } from 'tar';
import { tempFolder, writeFiles, type Files } from '../support/files.ts';

/** Builds a wheel, keyed by its file name. Its module gets its version by running a bundled program. */
export function wheel(name: string, version: string, requires?: string, extra: Files = {}): Files {
  const info = `${name}-${version}.dist-info`;
  const cwd = writeFiles(tempFolder(), {
    [`${name}.py`]: `import subprocess\nVERSION = subprocess.check_output([__file__[:-3] + "-tool"], text=True).strip()\n`,
    [`${name}-tool`]: `#!/bin/sh\necho ${version}\n`,
    [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: ${name}\nVersion: ${version}\n${requires ? `Requires-Dist: ${requires}\n` : ''}`,
    [`${info}/WHEEL`]: 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
    [`${info}/RECORD`]: '',
    ...extra,
  });
  chmodSync(join(cwd, `${name}-tool`), 0o755);
  execFileSync(
    'python3',
    [
      '-m',
      'zipfile',
      '-c',
      'wheel.zip',
      `${name}.py`,
      `${name}-tool`,
      info,
      ...new Set(
        Object.keys(extra)
          .map((path) => path.split('/')[0]!)
          .filter((top) => top !== info),
      ),
    ],
    { cwd },
  );
  return { [`${name}-${version}-py3-none-any.whl`]: readFileSync(join(cwd, 'wheel.zip')) };
}

export function tarball(files: Files): Buffer {
  const cwd = tempFolder();
  writeFiles(join(cwd, 'package'), files);
  create({ cwd, file: join(cwd, 'out.tgz'), gzip: true, sync: true }, ['package']);
  return readFileSync(join(cwd, 'out.tgz'));
}

/**
 * A source package whose build also tries to write `marker`. It bundles its build backend, so nothing is
 * downloaded.
 */
export function sourcePackage(name: string, marker: string): Buffer {
  const built = wheel(name, '1.0');
  return tarball({
    ...built,
    'pyproject.toml': '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    'backend.py': `
import contextlib, pathlib, shutil
with contextlib.suppress(OSError):
    pathlib.Path(${JSON.stringify(marker)}).write_text("ran unconfined")
def build_wheel(folder, config_settings=None, metadata_directory=None):
    return pathlib.Path(shutil.copy(${JSON.stringify(Object.keys(built)[0])}, folder)).name
`,
  });
}
