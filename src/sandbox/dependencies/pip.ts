import { execFile } from 'node:child_process';
import { chmod, readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Failure, messageOf } from '../../core/errors.ts';
import { PYTHON_PACKAGES } from './runtimes.ts';
import { runTool, type Workshop } from './workshop.ts';

const REQUIREMENTS = 'skillhost-requirements.txt';

/** Prints the arguments that this Python cannot import, or has in another version. */
const FIND_MISSING = `
import importlib.metadata, importlib.util, json, re, sys

def present(entry):
    try:
        if re.fullmatch(r"[\\w-]+", entry):
            return importlib.util.find_spec(entry) or importlib.metadata.version(entry)
        from pip._vendor.packaging.requirements import Requirement
        wanted = Requirement(entry)
        version = importlib.metadata.version(wanted.name)
        return not wanted.url and not wanted.extras and wanted.specifier.contains(version, prereleases=True)
    except Exception:
        return False

print(json.dumps([entry for entry in sys.argv[1:] if not present(entry)]))`;

/** pip builds a package in a child process, so one that can start none runs no package's code. */
const PIP_WITHOUT_BUILDS = `
import runpy, sys

def refuse(event, _):
    if event == "subprocess.Popen":
        raise PermissionError("with the sandbox off only wheels are installed, because a build runs the package's code")

sys.addaudithook(refuse)
runpy.run_module("pip", run_name="__main__", alter_sys=True)`;

/** Settings that would send packages somewhere else, or that name files of the operator's to write. */
const LOCAL_SETTINGS = /^PIP_(USER|TARGET|PREFIX|ROOT|PYTHON|REQUIRE_V\w+|CACHE_DIR|LOG\w*|CONFIG_FILE)$/;

export async function missingFromPython(workshop: Workshop): Promise<string[]> {
  const { listed } = workshop.needs;
  if (listed.length === 0) return [];
  const printed = await runTool(workshop, { name: 'Python', args: ['-I', '-c', FIND_MISSING, ...listed] });
  return JSON.parse(/^\[.*\]$/m.exec(printed)?.[0] ?? '') as string[];
}

export async function installWithPip(workshop: Workshop, missing: readonly string[]): Promise<void> {
  const { folder, needs, launcher } = workshop;
  await writeFile(join(folder, REQUIREMENTS), [...needs.declared, ...missing].join('\n'));
  const pip = launcher.confined ? ['-m', 'pip'] : ['-c', PIP_WITHOUT_BUILDS];
  const quiet = ['--no-input', '--no-cache-dir', '--disable-pip-version-check', '--progress-bar=off'];
  const wheels = launcher.confined ? '--prefer-binary' : '--only-binary=:all:';
  await runTool(workshop, {
    name: 'pip',
    args: ['-I', ...pip, 'install', ...quiet, wheels, '--target', PYTHON_PACKAGES, '-r', REQUIREMENTS],
    settings: {
      ...(await pipSettings(workshop)),
      PIP_CONFIG_FILE: '/dev/null',
      PIP_ROOT_USER_ACTION: 'ignore',
    },
  });
  await makeRunnable(folder);
}

/** pip's own `chmod` does nothing when confined, and some wheels hold programs. No link is followed. */
async function makeRunnable(folder: string): Promise<void> {
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await makeRunnable(join(folder, entry.name));
    else if (entry.isFile() && !/\.py[ci]?$/.test(entry.name)) await chmod(join(folder, entry.name), 0o755);
  }
}

/** The operator's index, certificates and so on, as variables: pip cannot read its own files once confined. */
async function pipSettings({ runtime, env }: Workshop): Promise<Record<string, string>> {
  const { stdout } = await promisify(execFile)(runtime.command, ['-I', '-m', 'pip', 'config', 'list'], {
    env,
  }).catch((error) => {
    const message = "Python's pip does not run. Install it (python3-pip on Debian and Ubuntu).";
    throw new Failure('UNAVAILABLE', message, { detail: messageOf(error) });
  });
  const entries = ['global', 'install', ':env:'].flatMap((section) =>
    [...stdout.matchAll(new RegExp(`^${section}\\.([\\w-]+)=['"](.*)['"]$`, 'gm'))].map(
      ([, key = '', value = '']) =>
        [`PIP_${key.toUpperCase().replaceAll('-', '_')}`, value.replaceAll('\\n', ' ').trim()] as const,
    ),
  );
  return Object.fromEntries(entries.filter(([name]) => !LOCAL_SETTINGS.test(name)));
}
