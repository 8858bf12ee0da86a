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
  /** An existing folder that will contain the workers' folders. */
  runDir: string;
  /** The data folder and the skills roots. They stay unreadable even if they are inside a system folder. */
  hidden?: readonly string[];
  /** Use no Landlock features newer than this ABI version. Lets tests simulate an older kernel. */
  highestAbi?: number;
}

/**
 * Creates a launcher, and verifies confinement with a test launch. Throws `ConfinementUnavailableError` if
 * that fails.
 */
export async function createLauncher(options: LauncherOptions): Promise<Launcher> {
  if (!options.confine) return unconfinedLauncher();
  if (process.platform !== 'linux' || !Object.hasOwn(ARCHITECTURES, process.arch))
    throw new ConfinementUnavailableError(
      `confinement requires Linux on x86-64 or arm64, not ${process.platform} on ${process.arch}`,
    );

  const { runDir, hidden = [], highestAbi = Number.MAX_SAFE_INTEGER } = options;
  const supervisor = new Supervisor();
  const system = systemPaths([runDir, ...hidden]);
  const launch: Launcher['launch'] = ({ read, write, ...rest }) =>
    supervisor.launch(
      { ...rest, read: [...system, ...read], write: [...ALWAYS_WRITABLE, ...write] },
      highestAbi,
    );
  try {
    await verifyConfinement(launch, runDir);
  } catch (error) {
    await supervisor.close();
    throw new ConfinementUnavailableError(
      `the test launch failed (Landlock and seccomp are required): ${messageOf(error)}`,
    );
  }
  return { confined: true, landlockAbi: supervisor.abi, launch, close: () => supervisor.close() };
}

/** Checks that a confined shell runs, and is denied access to a folder that it could otherwise open. */
async function verifyConfinement(launch: Launcher['launch'], cwd: string): Promise<void> {
  const testLaunch: LaunchOptions = {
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
  const { channel, output, exited } = await launch(testLaunch);
  channel.destroy();
  const printed = (await Promise.all(output.map((stream) => text(stream)))).join('').trim();
  const { code, signal } = await exited;
  if (printed === 'open') throw new Error('the kernel did not enforce the rules');
  if (printed !== 'refused') throw new Error(`the test process exited with ${signal ?? code} ${printed}`);
}

/**
 * For `--sandbox off`: a worker gets a process group and a clean environment, but keeps all permissions of
 * the server's user.
 */
function unconfinedLauncher(): Launcher {
  const supervisor = new Supervisor();
  return {
    confined: false,
    launch: (launch) => launchUnconfined(launch, supervisor),
    close: () => supervisor.close(),
  };
}

async function launchUnconfined(
  { command, args, env, cwd }: LaunchOptions,
  supervisor: Supervisor,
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
  supervisor.watch(pid, exited);
  return {
    pid,
    channel: child.stdio[3] as Socket,
    output: [child.stdout!, child.stderr!],
    exited,
    kill: () => void (child.exitCode === null && child.signalCode === null && killGroup(pid)),
  };
}

/** Skills cannot be confined on this host. The message ends with the command to run without confinement. */
export class ConfinementUnavailableError extends Failure {
  constructor(
    readonly reason: string,
    argv: readonly string[] = process.argv,
  ) {
    super(
      'UNAVAILABLE',
      `Skills cannot be confined on this machine: ${reason}.\n` +
        'To run them with the full permissions of your user (safe only for skills that you trust), use:\n\n' +
        `  ${commandLine(argv)} --sandbox off\n`,
    );
  }
}

function commandLine([node = 'node', script = '', ...args]: readonly string[]): string {
  // When started through the package's `bin` link, the script is directly executable.
  const program = script.endsWith('.js') ? [node, script] : [script];
  return [...program, ...args].map(shellQuote).join(' ');
}

function shellQuote(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
