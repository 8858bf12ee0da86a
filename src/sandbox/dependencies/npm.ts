import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { homedir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { Failure } from '../../core/errors.ts';
import { realPath } from '../../core/paths.ts';
import { runTool, SCRATCH, variablesLike, type Workshop } from './workshop.ts';

/** `--ignore-scripts` alone still lets npm run `prepare` for git and folder dependencies. */
const NPM_WITHOUT_CHILDREN = `
require('node:child_process').spawn = () => {
  throw new Error('a package that needs git or a build step cannot be installed');
};
require(process.argv[1]);`;

/** Not all of npm's variables: under `npm run` they describe another project. */
const REGISTRY_SETTINGS = /^npm_config_(registry|@.*|\/\/.*|.*proxy|ca|cafile|strict.ssl|offline|fetch.*)$/i;

export function missingFromNode({ needs }: Workshop): Promise<string[]> {
  return Promise.resolve(needs.listed.filter((entry) => !isBuiltin(entry) && entry !== 'skillhost'));
}

export async function installWithNpm(workshop: Workshop, missing: readonly string[]): Promise<void> {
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
