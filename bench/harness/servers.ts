import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { openSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { builtFile } from '../../src/core/files.ts';
import { scratchPath } from './scratch.ts';

export interface Server {
  url: string;
  pid: number;
  startMs: number;
  logFile: string;
  /** Sends SIGTERM, and resolves to the exit code. */
  stop(): Promise<unknown>;
}

export const ADMIN = { authorization: 'Bearer bench-admin' };
export const BASE_ENV = {
  PATH: process.env.PATH,
  HOME: process.env.HOME,
  SKILLHOST_ADMIN_KEY: 'bench-admin',
};

/** The servers that one group of rows has started. */
export class Servers {
  readonly #stops: (() => Promise<unknown>)[] = [];

  /** The product as users run it: default settings, with its log going to a file. */
  async skillhost(
    skillsRoot: string,
    flags: string[] = [],
    env: NodeJS.ProcessEnv = {},
  ): Promise<Server & { dataDir: string }> {
    const dataDir = scratchPath();
    const folders = ['--skills', skillsRoot, '--data', dataDir];
    return {
      ...(await this.#start([builtFile('cli.js'), 'serve', ...folders, '--port', '0', ...flags], env)),
      dataDir,
    };
  }

  async peer(
    name: 'fastify' | 'piscina' | 'spawn' | 'mcp' | 'proxy' | 'upstream',
    ...flags: string[]
  ): Promise<Server> {
    const entryPoints = [fileURLToPath(new URL('../peers/*.ts', import.meta.url))];
    const outdir = builtFile('bench');
    await build({ entryPoints, outdir, bundle: true, platform: 'node', format: 'esm', packages: 'external' });
    return this.#start([`${outdir}/${name}.js`, ...flags]);
  }

  async stop(): Promise<void> {
    await Promise.all(this.#stops.splice(0).map((stop) => stop()));
  }

  async #start(args: string[], env?: NodeJS.ProcessEnv): Promise<Server> {
    const log = scratchPath();
    const startedAt = performance.now();
    const child = spawn(process.execPath, args, {
      env: { ...BASE_ENV, ...env },
      stdio: ['ignore', openSync(log, 'w'), 'pipe'],
    });
    // Each new data folder prints a sign-in link, which would break up the table.
    createInterface(child.stderr!).on(
      'line',
      (line) => /^Sign in |\/auth\/link/.test(line) || console.error(line),
    );
    const closed = once(child, 'close');
    const stop = (): Promise<unknown> => (child.kill(), closed.then(([code]) => code as unknown));
    this.#stops.push(stop);
    for (; child.exitCode === null; await delay(10)) {
      const url = /"url":"(http:[^"]+)"/.exec(readFileSync(log, 'utf8'))?.[1];
      if (url)
        return { url, pid: child.pid ?? 0, startMs: performance.now() - startedAt, logFile: log, stop };
    }
    throw new Error(`${args.join(' ')} ended before it listened`);
  }
}

/** The sum of a metric over its labels. */
export async function metric({ url }: Server, name: string): Promise<number> {
  const text = await (await fetch(`${url}/metrics`, { headers: ADMIN })).text();
  const values = [...text.matchAll(new RegExp(`^${name}(?:\\{.*\\})? (\\S+)$`, 'gm'))].map((match) =>
    Number(match[1]),
  );
  if (values.length === 0) throw new Error(`No metric ${name}`);
  return values.reduce((total, value) => total + value);
}

export function residentMb({ pid }: Server, kind: 'VmRSS' | 'VmHWM' = 'VmRSS'): number {
  return (
    Number(new RegExp(`${kind}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024
  );
}
