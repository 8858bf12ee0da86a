import { existsSync, readdirSync, statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { Failure } from '../../core/errors.ts';
import type { OffLimits } from '../confine/off-limits.ts';
import { realPath } from '../../core/paths.ts';
import type { Launcher } from '../launch.ts';
import { INSTALL_LIMITS } from './limits.ts';
import { type Needs, pathsIn } from './needs.ts';
import type { Runtime } from './runtimes.ts';

/** Where one environment is put together. Installers run there like skills, confined to it, but with sockets. */
export interface Workshop {
  folder: string;
  needs: Needs;
  runtime: Runtime;
  launcher: Launcher;
  offLimits: OffLimits;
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
export async function runTool(workshop: Workshop, tool: Tool): Promise<string> {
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
function pathsNamedBy(settings: Record<string, string>, { offLimits }: Workshop): string[] {
  const paths = pathsIn(Object.values(settings)).filter((path) => isAbsolute(path));
  return paths
    .flatMap((path) => [path, path.replace(/\/simple\/?$/, '')])
    .filter((path) => !isFolder(path) || !offLimits(path, 'read'));
}

/** A skill may name packages elsewhere on the machine. That opens the archives to its build, and nothing else. */
function archivesNamedBy({ needs, offLimits }: Workshop): { archives: string[]; folders: string[] } {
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
