import { existsSync, readdirSync, statSync } from 'node:fs';
import { chmod, readdir, writeFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { delimiter, dirname, isAbsolute, join } from 'node:path';
import { Failure } from '../../core/errors.ts';
import { realPath } from '../../core/files.ts';
import { GB } from '../../core/units.ts';
import type { Language } from '../../skill/skill.ts';
import type { PathGuard } from '../confine/path-guard.ts';
import type { Launcher } from '../launch.ts';
import { declarationsOf, possiblePaths, type Requirements } from './requirements.ts';
import { PYTHON_PACKAGES, type Runtime } from './runtimes.ts';
import {
  certificatesIn,
  expandVariables,
  netrcFor,
  networkSettings,
  npmSettings,
  pipSettings,
} from './settings.ts';

export const INSTALL_LIMITS = {
  /** For one run of pip or npm. */
  timeoutMs: 15 * 60_000,
  memoryBytes: 4 * GB,
  fileBytes: 4 * GB,
  /** How much of the end of the output is kept. Errors are reported at the end. */
  outputChars: 16_384,
  /** A lock that has not been refreshed for this long belongs to a dead process. */
  staleLockMs: 20_000,
} as const;

/** Where an environment is built. pip and npm are confined to it like skills, but may use the network. */
export interface InstallDir {
  folder: string;
  requirements: Requirements;
  runtime: Runtime;
  launcher: Launcher;
  pathGuard: PathGuard;
  /** The operator's environment variables. */
  env: NodeJS.ProcessEnv;
  /** Those that the skill's declarations refer to as `${NAME}`. */
  variables: Record<string, string>;
}

interface PackageManager {
  /** Returns the manifest's `dependencies:` that the runtime does not already have. */
  findMissing(dir: InstallDir): Promise<string[]>;
  /** Installs the declared packages plus `missing`. */
  install(dir: InstallDir, missing: readonly string[]): Promise<void>;
}

export const PACKAGE_MANAGERS: Record<Language, PackageManager> = {
  node: { findMissing: missingFromNode, install: installWithNpm },
  python: { findMissing: missingFromPython, install: installWithPip },
};

interface Command {
  name: string;
  args: string[];
  /** The operator's settings, as environment variables. Paths in their values become readable. */
  settings?: Record<string, string>;
  /** More environment variables, which grant nothing. */
  variables?: Record<string, string>;
  read?: string[];
}

export const TEMP_FOLDER = '.scratch';
/** A shorter value is not a secret, and would match ordinary text. */
const MIN_MASKED_LENGTH = 6;
const ARCHIVE = /\.(whl|tgz|tar\.gz|tar|zip)$/;

/** Runs the interpreter and returns its output. On failure, throws `UNAVAILABLE` with the last lines. */
async function runConfined(dir: InstallDir, command: Command): Promise<string> {
  const { folder, runtime, launcher, env } = dir;
  const settings = { ...networkSettings(env), ...command.settings };
  const temp = join(folder, TEMP_FOLDER);
  const { archives, folders } = referencedArchives(dir);
  const child = await launcher.launch({
    command: runtime.command,
    args: command.args,
    env: {
      ...dir.variables,
      HOME: temp,
      ...command.variables,
      ...settings,
      ...runtime.env,
      TMPDIR: temp,
      LANG: 'C.UTF-8',
    },
    cwd: folder,
    read: [...runtime.read, ...(command.read ?? []), ...pathsInSettings(settings, dir), ...archives],
    list: folders,
    write: [folder],
    sockets: true,
    memoryBytes: INSTALL_LIMITS.memoryBytes,
    fileBytes: INSTALL_LIMITS.fileBytes,
  });
  child.channel.destroy();
  const timer = setTimeout(() => child.kill(), INSTALL_LIMITS.timeoutMs);
  let output = '';
  const collect = async (stream: AsyncIterable<string>): Promise<void> => {
    for await (const chunk of stream) output = (output + chunk).slice(-INSTALL_LIMITS.outputChars);
  };
  await Promise.all(child.output.map((stream) => collect(stream.setEncoding('utf8'))));
  const { code, signal } = await child.exited;
  clearTimeout(timer);
  if (code === 0) return output;
  for (const [name, value] of Object.entries(dir.variables))
    if (value.length >= MIN_MASKED_LENGTH) output = output.replaceAll(value, () => `\${${name}}`);
  const lastLines = output.replaceAll(folder, '.').trim().split('\n').slice(-12).join('\n');
  throw new Failure('UNAVAILABLE', `${command.name} ${signal ? 'was killed' : 'failed'}:\n${lastLines}`, {
    detail: output,
  });
}

/**
 * Paths of certificates, constraints files and package folders. A local `/simple` index links to files in its
 * parent folder.
 */
function pathsInSettings(settings: Record<string, string>, { pathGuard }: InstallDir): string[] {
  const paths = possiblePaths(Object.values(settings)).filter((path) => isAbsolute(path));
  return paths
    .flatMap((path) => [path, path.replace(/\/simple\/?$/, '')])
    .filter((path) => !isFolder(path) || !pathGuard(path, 'read'));
}

/** A skill may refer to packages elsewhere on the host. Its build can read only those archives. */
function referencedArchives({ requirements, variables, pathGuard }: InstallDir): {
  archives: string[];
  folders: string[];
} {
  const paths = possiblePaths(declarationsOf(requirements).map((text) => expandVariables(text, variables)))
    .filter((path) => isAbsolute(path) && !pathGuard(path, 'read'))
    .map(realPath);
  const folders = paths.filter(isFolder);
  const inFolders = folders.flatMap((folder) =>
    readdirSync(folder).map((name) => realPath(join(folder, name))),
  );
  const archives = [...paths, ...inFolders].filter((path) => ARCHIVE.test(path) && !isFolder(path));
  return { archives, folders };
}

function isFolder(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}

const REQUIREMENTS_FILE = 'skillhost-requirements.txt';

/** Prints the requirements that this Python cannot import, or has in a non-matching version. */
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

/** pip builds packages in a child process, so blocking child processes means no package code runs. */
const PIP_WITHOUT_BUILDS = `
import runpy, sys

def refuse(event, _):
    if event == "subprocess.Popen":
        raise PermissionError("with the sandbox off only wheels are installed, because a build runs the package's code")

sys.addaudithook(refuse)
runpy.run_module("pip", run_name="__main__", alter_sys=True)`;

async function missingFromPython(dir: InstallDir): Promise<string[]> {
  const { listed } = dir.requirements;
  if (listed.length === 0) return [];
  const output = await runConfined(dir, { name: 'Python', args: ['-I', '-c', FIND_MISSING, ...listed] });
  return JSON.parse(/^\[.*\]$/m.exec(output)?.[0] ?? '') as string[];
}

async function installWithPip(dir: InstallDir, missing: readonly string[]): Promise<void> {
  const { folder, requirements, launcher, runtime, env, variables } = dir;
  // pip expands the other variables itself, so that their values are not written to the environment.
  const lines = [...requirements.declared, ...missing].map((line) =>
    expandVariables(line, { HOME: variables.HOME }),
  );
  await writeFile(join(folder, REQUIREMENTS_FILE), lines.join('\n'));
  const settings = await pipSettings(runtime.command, env);
  const withUrls = [...Object.values(settings), ...declarationsOf(requirements)].map((text) =>
    expandVariables(text, variables),
  );
  await writeFile(join(folder, TEMP_FOLDER, '.netrc'), await netrcFor(withUrls, env), { mode: 0o600 });
  const pip = launcher.confined ? ['-m', 'pip'] : ['-c', PIP_WITHOUT_BUILDS];
  const quiet = ['--no-input', '--no-cache-dir', '--disable-pip-version-check', '--progress-bar=off'];
  const wheels = launcher.confined ? '--prefer-binary' : '--only-binary=:all:';
  await runConfined(dir, {
    name: 'pip',
    args: ['-I', ...pip, 'install', ...quiet, wheels, '--target', PYTHON_PACKAGES, '-r', REQUIREMENTS_FILE],
    settings: {
      ...settings,
      PIP_CONFIG_FILE: '/dev/null',
      PIP_ROOT_USER_ACTION: 'ignore',
    },
  });
  await makeExecutable(folder);
}

/**
 * Restores execute permission: some wheels contain programs, and pip's `chmod` has no effect when confined.
 * Does not follow symbolic links.
 */
async function makeExecutable(folder: string): Promise<void> {
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await makeExecutable(join(folder, entry.name));
    else if (entry.isFile() && !/\.py[ci]?$/.test(entry.name)) await chmod(join(folder, entry.name), 0o755);
  }
}

/** Even with `--ignore-scripts`, npm runs `prepare` for git and folder dependencies. */
const NPM_WITHOUT_CHILDREN = `
require('node:child_process').spawn = () => {
  throw new Error('a package that needs git or a build step cannot be installed');
};
require(process.argv[1]);`;

function missingFromNode({ requirements }: InstallDir): Promise<string[]> {
  return Promise.resolve(requirements.listed.filter((entry) => !isBuiltin(entry) && entry !== 'skillhost'));
}

async function installWithNpm(dir: InstallDir, missing: readonly string[]): Promise<void> {
  const { folder, requirements, env } = dir;
  const cli = findNpm(env);
  if (!cli) throw new Failure('UNAVAILABLE', 'npm was not found next to Node or on the PATH.');
  await writeFile(join(folder, 'package.json'), requirements.declared[0] ?? '{}');
  const safe = ['--ignore-scripts', '--install-links', '--no-bin-links', '--omit=dev'];
  const quiet = ['--no-audit', '--no-fund', '--no-update-notifier', '--no-progress', '--logs-max=0'];
  const { settings, variables, files } = await npmSettings(env);
  const skillNpmrc = requirements.files.get('.npmrc')?.toString() ?? '';
  const skillCertificates = certificatesIn(skillNpmrc, dir.variables).filter(
    (path) => !dir.pathGuard(path, 'read'),
  );
  const locations = [`--prefix=${folder}`, `--cache=${join(folder, TEMP_FOLDER)}`];
  await runConfined(dir, {
    name: 'npm',
    args: ['-e', NPM_WITHOUT_CHILDREN, cli, 'install', ...safe, ...quiet, ...locations, '--', ...missing],
    settings,
    variables,
    read: [
      join(cli, '../..'),
      ...[...files, ...skillCertificates].filter((path) => isAbsolute(path) && !isFolder(path)),
    ],
  });
}

/** Finds npm-cli.js. Follows symbolic links, but skips version manager shims. */
export function findNpm(env: NodeJS.ProcessEnv): string | undefined {
  return [dirname(process.execPath), ...(env.PATH ?? '').split(delimiter)]
    .map((folder) => realPath(join(folder, 'npm')))
    .find((path) => path.endsWith('npm-cli.js') && existsSync(path));
}
