import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { inject } from 'vitest';
import { builtFile } from '../../src/core/files.ts';
import { createLauncher } from '../../src/sandbox/confine/launcher.ts';
import { tempFolder } from '../support/files.ts';

const NOBODY = { uid: 65534, gid: 65534 };
const isRoot = process.getuid?.() === 0;

/** Whether root can run the tests as `nobody`, who needs access to Node, Python and this checkout. */
function canBecomeNobody(): boolean {
  const works = (command: string, ...args: string[]) =>
    spawnSync(command, args, { ...NOBODY, cwd: '/', env: { PATH: process.env.PATH } }).status === 0;
  return works(process.execPath, builtFile('cli.js'), '--version') && works('python3', '-V');
}

export const USERS = [
  { name: 'root', ids: {}, possible: inject('canConfine') && isRoot },
  {
    name: 'an ordinary user',
    ids: isRoot ? NOBODY : {},
    possible: inject('canConfine') && (!isRoot || canBecomeNobody()),
  },
] as { name: string; ids: { uid?: number; gid?: number }; possible: boolean }[];

export const ATTEMPT = {
  node: readFileSync(new URL('../fixtures/confinement/attempt.mjs', import.meta.url), 'utf8'),
  python: readFileSync(new URL('../fixtures/confinement/attempt.py', import.meta.url), 'utf8'),
};

/** 0 if this kernel cannot confine. */
export async function kernelAbi(): Promise<number> {
  const launcher = await createLauncher({ confine: inject('canConfine'), runDir: tempFolder() });
  await launcher.close();
  return launcher.landlockAbi ?? 0;
}

/** Starts a server that counts incoming connections. */
export async function listener(path?: string) {
  const server = createServer((socket) => (state.connections++, socket.destroy()));
  await once(path ? server.listen(path) : server.listen(0, '127.0.0.1'), 'listening');
  const state = { connections: 0, port: (server.address() as AddressInfo).port, close: () => server.close() };
  return state;
}

/** A zombie process counts as not running. */
export function isRunning(pid: number): boolean {
  try {
    return !/\) Z/.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
