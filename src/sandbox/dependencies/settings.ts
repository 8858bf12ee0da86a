/** Carries the operator's pip and npm configuration into the sandbox, where neither can read a home folder. */
import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Failure, messageOf } from '../../core/errors.ts';

type Variables = Record<string, string>;

const NETWORK_SETTINGS =
  /^((https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS)$/i;

export function networkSettings(env: NodeJS.ProcessEnv): Variables {
  return pickVariables(env, (name) => NETWORK_SETTINGS.test(name));
}

/** Settings that would install packages elsewhere, or write to the operator's files. */
const IGNORED_PIP_SETTINGS =
  /^PIP_(USER|TARGET|PREFIX|ROOT|PYTHON|REQUIRE_V\w+|CACHE_DIR|LOG\w*|CONFIG_FILE)$/;

/** Converts pip's configuration (index, certificates and so on) to environment variables. */
export async function pipSettings(python: string, env: NodeJS.ProcessEnv): Promise<Variables> {
  const { stdout } = await promisify(execFile)(python, ['-I', '-m', 'pip', 'config', 'list'], { env }).catch(
    (error) => {
      const message = 'pip could not be run. Install it (python3-pip on Debian and Ubuntu).';
      throw new Failure('UNAVAILABLE', message, { detail: messageOf(error) });
    },
  );
  const entries = ['global', 'install', ':env:'].flatMap((section) =>
    [...stdout.matchAll(new RegExp(`^${section}\\.([\\w-]+)=['"](.*)['"]$`, 'gm'))].map(
      ([, key = '', value = '']) =>
        [
          `PIP_${key.toUpperCase().replaceAll('-', '_')}`,
          expandHome(value.replaceAll('\\n', ' ').trim(), env),
        ] as const,
    ),
  );
  return Object.fromEntries(entries.filter(([name]) => !IGNORED_PIP_SETTINGS.test(name)));
}

/** The entries of `.netrc` for the hosts of the URLs in `texts`. A package's build code must not see the others. */
export async function netrcFor(texts: readonly string[], env: NodeJS.ProcessEnv): Promise<string> {
  const urls = texts
    .flatMap((text) => text.match(/https?:\/\/[^\s'"]+/gi) ?? [])
    .filter((url) => URL.canParse(url));
  const hosts = new Set(urls.map((url) => new URL(url).hostname));
  const netrc = await readIfPresent(expandHome(env.NETRC ?? '~/.netrc', env));
  return netrc
    .replace(/^[ \t]*#.*/gm, '')
    .split(/(?<=^|\s)(?=machine\s|default\s+(?:login|password)\s)/)
    .filter((entry) => entry.startsWith('default') || hosts.has(entry.split(/\s+/)[1]?.toLowerCase() ?? ''))
    .join('\n');
}

/** Only these npm variables are passed on. Under `npm run`, the others describe a different project. */
const REGISTRY_SETTINGS =
  /^npm_config_(registry|@.*|\/\/.*|_auth.*|.*proxy|ca|cafile|cert|key|strict.ssl|offline|fetch.*|legacy.peer.deps|before)$/i;

/** `variables` has the ones that the configuration files refer to, and `files` the certificates that they name. */
export async function npmSettings(
  env: NodeJS.ProcessEnv,
): Promise<{ settings: Variables; variables: Variables; files: string[] }> {
  const setting = (name: string): string | undefined =>
    env[`npm_config_${name}`] ?? env[`NPM_CONFIG_${name.toUpperCase()}`];
  const configFiles = {
    npm_config_userconfig: expandHome(setting('userconfig') ?? '~/.npmrc', env),
    npm_config_globalconfig: expandHome(
      setting('globalconfig') ?? join(process.execPath, '../../etc/npmrc'),
      env,
    ),
  };
  const texts = await Promise.all(Object.values(configFiles).map(readIfPresent));
  const names = variablesIn(texts);
  return {
    settings: { ...pickVariables(env, (name) => REGISTRY_SETTINGS.test(name)), ...configFiles },
    // npm runs no package's code, so it can have the real home folder, to resolve `~` with.
    variables: { ...pickVariables(env, (name) => names.includes(name)), HOME: homeOf(env) },
    files: texts.flatMap((text) => certificatesIn(text, env)),
  };
}

/** The certificate and key files that an `.npmrc` names. */
export function certificatesIn(npmrc: string, env: NodeJS.ProcessEnv): string[] {
  return [...npmrc.matchAll(/^[ \t]*(?:\/\/\S*:)?(?:ca|cert|key)file[ \t]*=[ \t]*["']?([^"';#\r\n]+)/gm)].map(
    ([, path = '']) => expandHome(expandVariables(path.trim(), env), env),
  );
}

/** npm also accepts `${NAME?}`. */
const VARIABLE = /\$\{(\w+)\??\}/g;

export function variablesIn(texts: readonly string[]): string[] {
  const lines = texts.flatMap((text) => text.split('\n')).filter((line) => !/^\s*[#;]/.test(line));
  return [...new Set(lines.flatMap((line) => [...line.matchAll(VARIABLE)].map(([, name = '']) => name)))];
}

export function expandVariables(text: string, env: NodeJS.ProcessEnv): string {
  return text.replace(VARIABLE, (placeholder, name: string) => env[name] ?? placeholder);
}

export function pickVariables(env: NodeJS.ProcessEnv, isWanted: (name: string) => boolean): Variables {
  return Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) => (value && isWanted(name) ? [[name, value]] : [])),
  );
}

function expandHome(text: string, env: NodeJS.ProcessEnv): string {
  return text.replace(/(?<=^|\s)~(?=\/)/g, () => homeOf(env));
}

function homeOf(env: NodeJS.ProcessEnv): string {
  return env.HOME || homedir();
}

/** Like pip and npm, it ignores a file that cannot be read. */
function readIfPresent(file: string): Promise<string> {
  return readFile(file, 'utf8').catch(() => '');
}
