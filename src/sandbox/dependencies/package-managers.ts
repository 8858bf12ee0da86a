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
import type { PathGuard } from '../confine/path-guard.ts';
import type { Launcher } from '../launch.ts';
import { pathsIn, type Requirements } from './requirements.ts';
import { PYTHON_PACKAGES, type Runtime } from './runtimes.ts';

export const INSTALL_LIMITS = {
  /** One run of pip or npm. */
  timeoutMs: 15 * 60_000,
  memoryBytes: 4 * GB,
  fileBytes: 4 * GB,
  /** The end of an installer's output, which is where it says what went wrong. */
  outputChars: 16_384,
  /** A lock that its holder has not refreshed for this long was left by a process that died. */
  staleLockMs: 20_000,
} as const;

/** Where one environment is put together. Installers run there like skills, confined to it, but with sockets. */
export interface InstallDir {
  folder: string;
  needs: Requirements;
  runtime: Runtime;
  launcher: Launcher;
  offLimits: PathGuard;
  /** The operator's. */
  env: NodeJS.ProcessEnv;
}

export interface Tool {
  name: string;
  args: string[];
  /** The operator's settings for it. The paths that they name become readable. */
  settings?: Record<string, string>;
  read?: string[];
}

export const SCRATCH = '.scratch';
const NETWORK_SETTINGS =
  /^((https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS)$/i;
const ARCHIVE = /\.(whl|tgz|tar\.gz|tar|zip)$/;

/** Resolves to what the tool printed. Throws `UNAVAILABLE` with the end of that if it fails. */
export async function runTool(workshop: InstallDir, tool: Tool): Promise<string> {
  const { folder, runtime, launcher, env } = workshop;
  const settings = { ...variablesLike(NETWORK_SETTINGS, env), ...tool.settings };
  const scratch = join(folder, SCRATCH);
  const { archives, folders } = archivesNamedBy(workshop);
  const child = await launcher.launch({
    command: runtime.command,
    args: tool.args,
    env: { ...settings, ...runtime.env, HOME: scratch, TMPDIR: scratch, LANG: 'C.UTF-8' },
    cwd: folder,
    read: [...runtime.read, ...(tool.read ?? []), ...pathsNamedBy(settings, workshop), ...archives],
    list: folders,
    write: [folder],
    sockets: true,
    memoryBytes: INSTALL_LIMITS.memoryBytes,
    fileBytes: INSTALL_LIMITS.fileBytes,
  });
  child.channel.destroy();
  const timer = setTimeout(() => child.kill(), INSTALL_LIMITS.timeoutMs);
  let printed = '';
  const collect = async (stream: AsyncIterable<string>): Promise<void> => {
    for await (const chunk of stream) printed = (printed + chunk).slice(-INSTALL_LIMITS.outputChars);
  };
  await Promise.all(child.output.map((stream) => collect(stream.setEncoding('utf8'))));
  const { code, signal } = await child.exited;
  clearTimeout(timer);
  if (code === 0) return printed;
  const lastLines = printed.replaceAll(folder, '.').trim().split('\n').slice(-12).join('\n');
  throw new Failure('UNAVAILABLE', `${tool.name} ${signal ? 'was stopped' : 'failed'}:\n${lastLines}`, {
    detail: printed,
  });
}

export function variablesLike(pattern: RegExp, env: NodeJS.ProcessEnv): Record<string, string> {
  return Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) => (pattern.test(name) && value ? [[name, value]] : [])),
  );
}

/** Certificates, constraints and folders of packages. A local index's pages point to files beside it. */
function pathsNamedBy(settings: Record<string, string>, { offLimits }: InstallDir): string[] {
  const paths = pathsIn(Object.values(settings)).filter((path) => isAbsolute(path));
  return paths
    .flatMap((path) => [path, path.replace(/\/simple\/?$/, '')])
    .filter((path) => !isFolder(path) || !offLimits(path, 'read'));
}

/** A skill may name packages elsewhere on the machine. That opens the archives to its build, and nothing else. */
function archivesNamedBy({ needs, offLimits }: InstallDir): { archives: string[]; folders: string[] } {
  const paths = pathsIn([...needs.declared, ...needs.listed])
    .filter((path) => isAbsolute(path) && !offLimits(path, 'read'))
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

export async function missingFromPython(workshop: InstallDir): Promise<string[]> {
  const { listed } = workshop.needs;
  if (listed.length === 0) return [];
  const printed = await runTool(workshop, { name: 'Python', args: ['-I', '-c', FIND_MISSING, ...listed] });
  return JSON.parse(/^\[.*\]$/m.exec(printed)?.[0] ?? '') as string[];
}

export async function installWithPip(workshop: InstallDir, missing: readonly string[]): Promise<void> {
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
async function pipSettings({ runtime, env }: InstallDir): Promise<Record<string, string>> {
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

/** `--ignore-scripts` alone still lets npm run `prepare` for git and folder dependencies. */
const NPM_WITHOUT_CHILDREN = `
require('node:child_process').spawn = () => {
  throw new Error('a package that needs git or a build step cannot be installed');
};
require(process.argv[1]);`;

/** Not all of npm's variables: under `npm run` they describe another project. */
const REGISTRY_SETTINGS = /^npm_config_(registry|@.*|\/\/.*|.*proxy|ca|cafile|strict.ssl|offline|fetch.*)$/i;

export function missingFromNode({ needs }: InstallDir): Promise<string[]> {
  return Promise.resolve(needs.listed.filter((entry) => !isBuiltin(entry) && entry !== 'skillhost'));
}

export async function installWithNpm(workshop: InstallDir, missing: readonly string[]): Promise<void> {
  const { folder, needs, env } = workshop;
  const cli = findNpm(env);
  if (!cli) throw new Failure('UNAVAILABLE', 'npm was not found beside Node or on the PATH.');
  await writeFile(join(folder, 'package.json'), needs.declared[0] ?? '{}');
  const safe = ['--ignore-scripts', '--install-links', '--no-bin-links', '--omit=dev'];
  const quiet = ['--no-audit', '--no-fund', '--no-update-notifier', '--no-progress', '--logs-max=0'];
  const userconfig =
    env.npm_config_userconfig ?? env.NPM_CONFIG_USERCONFIG ?? join(env.HOME ?? homedir(), '.npmrc');
  const place = [`--prefix=${folder}`, `--cache=${join(folder, SCRATCH)}`];
  await runTool(workshop, {
    name: 'npm',
    args: ['-e', NPM_WITHOUT_CHILDREN, cli, 'install', ...safe, ...quiet, ...place, '--', ...missing],
    settings: { ...variablesLike(REGISTRY_SETTINGS, env), npm_config_userconfig: userconfig },
    read: [join(cli, '../..')],
  });
}

/** npm's own script, which may lie behind a link but not behind a version manager's shim. */
export function findNpm(env: NodeJS.ProcessEnv): string | undefined {
  return [dirname(process.execPath), ...(env.PATH ?? '').split(delimiter)]
    .map((folder) => realPath(join(folder, 'npm')))
    .find((path) => path.endsWith('npm-cli.js') && existsSync(path));
}
