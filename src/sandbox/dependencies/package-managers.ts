import { execFile } from 'node:child_process';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { chmod, readdir, writeFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { homedir } from 'node:os';
import { delimiter, dirname, isAbsolute, join } from 'node:path';
import { promisify } from 'node:util';
import { Failure, messageOf } from '../../core/errors.ts';
import { realPath } from '../../core/files.ts';
import { GB } from '../../core/units.ts';
import type { Language } from '../../skill/skill.ts';
import type { PathGuard } from '../confine/path-guard.ts';
import type { Launcher } from '../launch.ts';
import { possiblePaths, type Requirements } from './requirements.ts';
import { PYTHON_PACKAGES, type Runtime } from './runtimes.ts';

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
  read?: string[];
}

export const TEMP_FOLDER = '.scratch';
const NETWORK_SETTINGS =
  /^((https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS)$/i;
const ARCHIVE = /\.(whl|tgz|tar\.gz|tar|zip)$/;

/** Runs the interpreter and returns its output. On failure, throws `UNAVAILABLE` with the last lines. */
async function runConfined(dir: InstallDir, command: Command): Promise<string> {
  const { folder, runtime, launcher, env } = dir;
  const settings = { ...matchingVariables(NETWORK_SETTINGS, env), ...command.settings };
  const temp = join(folder, TEMP_FOLDER);
  const { archives, folders } = referencedArchives(dir);
  const child = await launcher.launch({
    command: runtime.command,
    args: command.args,
    env: { ...settings, ...runtime.env, HOME: temp, TMPDIR: temp, LANG: 'C.UTF-8' },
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
  const lastLines = output.replaceAll(folder, '.').trim().split('\n').slice(-12).join('\n');
  throw new Failure('UNAVAILABLE', `${command.name} ${signal ? 'was killed' : 'failed'}:\n${lastLines}`, {
    detail: output,
  });
}

function matchingVariables(pattern: RegExp, env: NodeJS.ProcessEnv): Record<string, string> {
  return Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) => (pattern.test(name) && value ? [[name, value]] : [])),
  );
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
function referencedArchives({ requirements, pathGuard }: InstallDir): {
  archives: string[];
  folders: string[];
} {
  const paths = possiblePaths([...requirements.declared, ...requirements.listed])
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

/** Settings that would install packages elsewhere, or write to the operator's files. */
const IGNORED_PIP_SETTINGS =
  /^PIP_(USER|TARGET|PREFIX|ROOT|PYTHON|REQUIRE_V\w+|CACHE_DIR|LOG\w*|CONFIG_FILE)$/;

async function missingFromPython(dir: InstallDir): Promise<string[]> {
  const { listed } = dir.requirements;
  if (listed.length === 0) return [];
  const output = await runConfined(dir, { name: 'Python', args: ['-I', '-c', FIND_MISSING, ...listed] });
  return JSON.parse(/^\[.*\]$/m.exec(output)?.[0] ?? '') as string[];
}

async function installWithPip(dir: InstallDir, missing: readonly string[]): Promise<void> {
  const { folder, requirements, launcher } = dir;
  await writeFile(join(folder, REQUIREMENTS_FILE), [...requirements.declared, ...missing].join('\n'));
  const pip = launcher.confined ? ['-m', 'pip'] : ['-c', PIP_WITHOUT_BUILDS];
  const quiet = ['--no-input', '--no-cache-dir', '--disable-pip-version-check', '--progress-bar=off'];
  const wheels = launcher.confined ? '--prefer-binary' : '--only-binary=:all:';
  await runConfined(dir, {
    name: 'pip',
    args: ['-I', ...pip, 'install', ...quiet, wheels, '--target', PYTHON_PACKAGES, '-r', REQUIREMENTS_FILE],
    settings: {
      ...(await pipSettings(dir)),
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

/**
 * Converts the operator's pip configuration (index, certificates and so on) to environment variables, because
 * a confined pip cannot read its configuration files.
 */
async function pipSettings({ runtime, env }: InstallDir): Promise<Record<string, string>> {
  const { stdout } = await promisify(execFile)(runtime.command, ['-I', '-m', 'pip', 'config', 'list'], {
    env,
  }).catch((error) => {
    const message = 'pip could not be run. Install it (python3-pip on Debian and Ubuntu).';
    throw new Failure('UNAVAILABLE', message, { detail: messageOf(error) });
  });
  const entries = ['global', 'install', ':env:'].flatMap((section) =>
    [...stdout.matchAll(new RegExp(`^${section}\\.([\\w-]+)=['"](.*)['"]$`, 'gm'))].map(
      ([, key = '', value = '']) =>
        [`PIP_${key.toUpperCase().replaceAll('-', '_')}`, value.replaceAll('\\n', ' ').trim()] as const,
    ),
  );
  return Object.fromEntries(entries.filter(([name]) => !IGNORED_PIP_SETTINGS.test(name)));
}

/** Even with `--ignore-scripts`, npm runs `prepare` for git and folder dependencies. */
const NPM_WITHOUT_CHILDREN = `
require('node:child_process').spawn = () => {
  throw new Error('a package that needs git or a build step cannot be installed');
};
require(process.argv[1]);`;

/** Only these npm variables are passed on. Under `npm run`, the others describe a different project. */
const REGISTRY_SETTINGS = /^npm_config_(registry|@.*|\/\/.*|.*proxy|ca|cafile|strict.ssl|offline|fetch.*)$/i;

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
  const userconfig =
    env.npm_config_userconfig ?? env.NPM_CONFIG_USERCONFIG ?? join(env.HOME ?? homedir(), '.npmrc');
  const locations = [`--prefix=${folder}`, `--cache=${join(folder, TEMP_FOLDER)}`];
  await runConfined(dir, {
    name: 'npm',
    args: ['-e', NPM_WITHOUT_CHILDREN, cli, 'install', ...safe, ...quiet, ...locations, '--', ...missing],
    settings: { ...matchingVariables(REGISTRY_SETTINGS, env), npm_config_userconfig: userconfig },
    read: [join(cli, '../..')],
  });
}

/** Finds npm-cli.js. Follows symbolic links, but skips version manager shims. */
export function findNpm(env: NodeJS.ProcessEnv): string | undefined {
  return [dirname(process.execPath), ...(env.PATH ?? '').split(delimiter)]
    .map((folder) => realPath(join(folder, 'npm')))
    .find((path) => path.endsWith('npm-cli.js') && existsSync(path));
}
