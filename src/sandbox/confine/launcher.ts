import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Logger } from 'pino';
import { Failure, messageOf } from '../../core/errors.ts';
import { KB } from '../../core/units.ts';
import type { ExitStatus, LaunchedProcess, Launcher, LaunchOptions } from '../launch.ts';
import { ARCHITECTURES, LANDLOCK_ABI } from './kernel/syscalls.ts';
import { SocketOwners } from './socket-owners.ts';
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
  log?: Pick<Logger, 'info'>;
  /** From `startSupervisor`, with the same options. The launcher closes it. */
  supervisor?: Supervisor;
}

const isSupported = process.platform === 'linux' && Object.hasOwn(ARCHITECTURES, process.arch);

/** The supervisor takes a while to start and needs no folder, so it can start before its launcher. */
export function startSupervisor(
  options: Pick<LauncherOptions, 'confine' | 'highestAbi' | 'log'>,
): Supervisor {
  const { confine, highestAbi = Number.MAX_SAFE_INTEGER, log } = options;
  const supervisor = new Supervisor(confine ? highestAbi : undefined, (message) => log?.info(message));
  if (confine && isSupported) supervisor.load();
  return supervisor;
}

/**
 * Creates a launcher, and verifies confinement with a test launch. Throws `ConfinementUnavailableError` if
 * that fails.
 */
export async function createLauncher(options: LauncherOptions): Promise<Launcher> {
  const { confine, runDir, hidden = [], supervisor = startSupervisor(options) } = options;
  if (confine && !isSupported)
    throw new ConfinementUnavailableError(
      `confinement requires Linux on x86-64 or arm64, not ${process.platform} on ${process.arch}`,
    );

  const system = confine ? systemPaths([runDir, ...hidden]) : [];
  const socketOwners = new SocketOwners();
  const supervised: Launcher['launch'] = async ({ write, ...rest }) => {
    const launched = await supervisor.launch({ ...rest, system, write: [...ALWAYS_WRITABLE, ...write] });
    if (confine && rest.sockets) socketOwners.add(launched);
    return launched;
  };
  const execute: Launcher['launch'] = confine ? supervised : (launch) => launchUnconfined(launch, supervisor);
  try {
    if (confine) await verifyConfinement(execute, runDir);
  } catch (error) {
    await supervisor.close();
    throw new ConfinementUnavailableError(messageOf(error));
  }

  let isClosed = false;
  return {
    confined: confine,
    landlockAbi: supervisor.abi,
    async launch({ template, ...launch }) {
      if (confine && launch.unixSockets === 'browser') return execute(withBrowser(launch, supervisor.abi!));
      if (!template || !isSupported) return execute(launch);
      try {
        return await supervised({ ...launch, template });
      } catch (error) {
        if (isClosed) throw error;
        // A template only saves time. The supervisor has reported why it is unavailable.
        return execute(launch);
      }
    },
    warmUp: (command, template) => void (isSupported && !isClosed && supervisor.warmUp(command, template)),
    helperPids: () => supervisor.pids,
    isFromWorker: (connection) => socketOwners.isFromWorker(connection),
    close() {
      isClosed = true;
      return supervisor.close();
    },
  };
}

/** Chromium's processes list their threads and descriptors in /proc. Its files there stay unreadable. */
function withBrowser(launch: LaunchOptions, abi: number): LaunchOptions {
  if (abi >= LANDLOCK_ABI.resolveUnix) return { ...launch, list: [...(launch.list ?? []), '/proc'] };
  throw new Failure(
    'UNAVAILABLE',
    `permissions.browser needs a kernel with Landlock ABI ${LANDLOCK_ABI.resolveUnix}, and this one has ${abi}. ` +
      "Chromium needs Unix sockets, which an older kernel cannot keep from reaching the host's daemons.",
  );
}

const CONFINEMENT_TEST = `
if (: < "$1/..") 2>/dev/null; then echo open
elif (echo test > "$1/file" && read line < "$1/file") 2>/dev/null; then echo enforced
else echo closed; fi`;

/** Checks that a confined shell is denied access to a folder, and can use a subfolder that it was granted. */
async function verifyConfinement(launch: Launcher['launch'], runDir: string): Promise<void> {
  const verdict = await runConfinementTest(launch, runDir).catch((error) => messageOf(error));
  if (verdict === 'enforced') return;
  if (verdict === 'closed')
    throw new Error(
      `a confined process cannot use a folder that it was granted in ${runDir}. Either Landlock does not work on ` +
        "that file system (such as a bind mount of Docker Desktop), or the path is inside another user's " +
        'private folder. Put the data folder on a local disk or in a Docker volume',
    );
  const cause = verdict === 'open' ? 'the kernel did not enforce the rules' : verdict;
  throw new Error(`the test launch failed (Landlock and seccomp are required): ${cause}`);
}

async function runConfinementTest(launch: Launcher['launch'], runDir: string): Promise<string> {
  const granted = await mkdtemp(join(runDir, 'probe-'));
  try {
    const { channel, output, exited } = await launch({
      command: '/bin/sh',
      args: ['-c', CONFINEMENT_TEST, 'sh', granted],
      env: {},
      cwd: '/',
      read: [],
      write: [granted],
      sockets: false,
      memoryBytes: Number.MAX_SAFE_INTEGER,
      fileBytes: KB,
    });
    channel.destroy();
    const printed = (await Promise.all(output.map((stream) => text(stream)))).join('').trim();
    const { code, signal } = await exited;
    return code === 0 ? printed : `the test process exited with ${signal ?? code} ${printed}`;
  } finally {
    await rm(granted, { recursive: true, force: true });
  }
}

/**
 * For `--sandbox off`: a worker gets a process group and a clean environment, but keeps all permissions of
 * the server's user.
 */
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
