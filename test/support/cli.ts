import { spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { inject } from 'vitest';
import { builtFile } from '../../src/core/files.ts';
import { tempFolder } from './files.ts';
import { ADMIN_KEY, clientOf } from './service.ts';

export interface CliOptions extends Pick<SpawnOptions, 'uid' | 'gid'> {
  /** Default: a new folder. `./skills` and `./.skillhost` are inside it. */
  cwd?: string;
  env?: Record<string, string | undefined>;
  stdin?: string;
}

export function cliEnv(env: CliOptions['env'] = {}) {
  const { PATH, HOME } = process.env;
  const sandbox = inject('canConfine') ? 'on' : 'off';
  return { PATH, HOME, SKILLHOST_SANDBOX: sandbox, SKILLHOST_ADMIN_KEY: ADMIN_KEY, ...env };
}

export function spawnCli(args: string[], { cwd = tempFolder(), env, stdin, ...user }: CliOptions = {}) {
  const child = spawn(process.execPath, [builtFile('cli.js'), ...args], {
    cwd,
    env: cliEnv(env),
    ...user,
    stdio: 'pipe',
  });
  child.stdin.end(stdin);
  return child;
}

/** Runs the built command to its end. */
export async function runCli(args: string[], options?: CliOptions) {
  const child = spawnCli(args, options);
  const [stdout, stderr, [code]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  return { code: code as number | null, stdout, stderr };
}

/** Starts `skillhost serve` as a process on a free port, and resolves once it listens. */
export async function serveCli(args: string[] = [], options?: CliOptions) {
  const child = spawnCli(['serve', '--port', '0', ...args], options);
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (chunk) => (stderr += chunk));
  const exited = once(child, 'close').then(([code]) => code as number | null);
  const logs: any[] = [];
  const url = await new Promise<string>((resolve, reject) => {
    createInterface(child.stdout).on('line', (line) => {
      // A killed server may leave half a line.
      if (!line.endsWith('}')) return;
      const entry = logs[logs.push(JSON.parse(line)) - 1];
      if (entry.msg === 'listening') resolve(entry.url);
    });
    void exited.then(() => reject(new Error(`serve ended: ${stderr}`)));
  });
  const stop = (signal: NodeJS.Signals = 'SIGTERM') => (child.kill(signal), exited);
  return { ...clientOf(url), url, child, logs, exited, stop, stderr: () => stderr };
}
