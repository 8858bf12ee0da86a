import { text } from 'node:stream/consumers';
import { messageOf } from '../../core/errors.ts';
import type { Launch, Launcher } from '../launch.ts';
import { Keeper } from './keeper.ts';
import { ARCHITECTURES } from './kernel/syscalls.ts';
import { CannotConfine } from './refusal.ts';
import { ALWAYS_WRITABLE, systemPaths } from './system-paths.ts';
import { unconfinedLauncher } from './unconfined.ts';

export interface LauncherOptions {
  confine: boolean;
  /** An existing folder below which workers will run. */
  runDir: string;
  /** The data folder and the skills roots: unreadable even where they lie among the system's files. */
  hidden?: readonly string[];
  /** Confine as a kernel with this Landlock version would. */
  highestAbi?: number;
}

/** Proves with a real launch that confinement works here, and throws `CannotConfine` if it does not. */
export async function createLauncher(options: LauncherOptions): Promise<Launcher> {
  if (!options.confine) return unconfinedLauncher();
  if (process.platform !== 'linux' || !Object.hasOwn(ARCHITECTURES, process.arch))
    throw new CannotConfine(
      `that needs Linux on x86-64 or arm64, not ${process.platform} on ${process.arch}`,
    );

  const { runDir, hidden = [], highestAbi = Number.MAX_SAFE_INTEGER } = options;
  const keeper = new Keeper();
  const system = systemPaths([runDir, ...hidden]);
  const launch: Launcher['launch'] = ({ read, write, ...rest }) =>
    keeper.launch({ ...rest, read: [...system, ...read], write: [...ALWAYS_WRITABLE, ...write] }, highestAbi);
  try {
    await probe(launch, runDir);
  } catch (error) {
    await keeper.close();
    throw new CannotConfine(`a trial launch, which needs Landlock and seccomp, failed: ${messageOf(error)}`);
  }
  return { confined: true, landlockAbi: keeper.abi, launch, close: () => keeper.close() };
}

/** A confined shell must run, and must be refused a folder that it could otherwise open. */
async function probe(launch: Launcher['launch'], cwd: string): Promise<void> {
  const trial: Launch = {
    command: '/bin/sh',
    args: ['-c', 'if (: < .) 2>/dev/null; then echo open; else echo refused; fi'],
    env: {},
    cwd,
    read: [],
    write: [],
    sockets: false,
    memoryBytes: Number.MAX_SAFE_INTEGER,
    fileBytes: 0,
  };
  const { channel, output, exited } = await launch(trial);
  channel.destroy();
  const printed = (await Promise.all(output.map((stream) => text(stream)))).join('').trim();
  const { code, signal } = await exited;
  if (printed === 'open') throw new Error('the kernel did not enforce the rules');
  if (printed !== 'refused') throw new Error(`it ended with ${signal ?? code} ${printed}`);
}
