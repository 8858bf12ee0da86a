import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { Failure, messageOf } from '../../core/errors.ts';
import type { ExitStatus, LaunchedProcess, Launcher, LaunchOptions } from '../launch.ts';
import { ARCHITECTURES } from './kernel/syscalls.ts';
import { killGroup } from './supervisor-protocol.ts';
import { Supervisor } from './supervisor.ts';
import { ALWAYS_WRITABLE, systemPaths } from './system-paths.ts';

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
    throw new ConfinementUnavailableError(
      `that needs Linux on x86-64 or arm64, not ${process.platform} on ${process.arch}`,
    );

  const { runDir, hidden = [], highestAbi = Number.MAX_SAFE_INTEGER } = options;
  const keeper = new Supervisor();
  const system = systemPaths([runDir, ...hidden]);
  const launch: Launcher['launch'] = ({ read, write, ...rest }) =>
    keeper.launch({ ...rest, read: [...system, ...read], write: [...ALWAYS_WRITABLE, ...write] }, highestAbi);
  try {
    await probe(launch, runDir);
  } catch (error) {
    await keeper.close();
    throw new ConfinementUnavailableError(
      `a trial launch, which needs Landlock and seccomp, failed: ${messageOf(error)}`,
    );
  }
  return { confined: true, landlockAbi: keeper.abi, launch, close: () => keeper.close() };
}

/** A confined shell must run, and must be refused a folder that it could otherwise open. */
async function probe(launch: Launcher['launch'], cwd: string): Promise<void> {
  const trial: LaunchOptions = {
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

/** For `--sandbox off`: a process group and a clean environment, with all the rights of the server's user. */
export function unconfinedLauncher(): Launcher {
  const keeper = new Supervisor();
  return { confined: false, launch: (launch) => start(launch, keeper), close: () => keeper.close() };
}

async function start(
  { command, args, env, cwd }: LaunchOptions,
  keeper: Supervisor,
): Promise<LaunchedProcess> {
  const child = spawn(command, args, { env, cwd, detached: true, stdio: ['ignore', 'pipe', 'pipe', 'pipe'] });
  await once(child, 'spawn');
  const pid = child.pid!;
  const exited = new Promise<ExitStatus>((resolve) =>
    child.once('exit', (code, signal) => {
      killGroup(pid);
      resolve({ code, signal });
    }),
  );
  keeper.watch(pid, exited);
  return {
    pid,
    channel: child.stdio[3] as Socket,
    output: [child.stdout!, child.stderr!],
    exited,
    kill: () => void (child.exitCode === null && child.signalCode === null && killGroup(pid)),
  };
}

/** The machine cannot confine skills. The message ends with the command that runs without confinement. */
export class ConfinementUnavailableError extends Failure {
  constructor(
    readonly reason: string,
    argv: readonly string[] = process.argv,
  ) {
    super(
      'UNAVAILABLE',
      `Skills cannot be confined on this machine: ${reason}.\n` +
        'To run them with all the rights of your user, which is safe only for skills that you trust:\n\n' +
        `  ${commandLine(argv)} --sandbox off\n`,
    );
  }
}

function commandLine([node = 'node', script = '', ...args]: readonly string[]): string {
  // Through the package's `bin` link, the script is a command by itself.
  const program = script.endsWith('.js') ? [node, script] : [script];
  return [...program, ...args].map(shellQuote).join(' ');
}

function shellQuote(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
