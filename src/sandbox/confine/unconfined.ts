import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import type { Exit, Launch, Launched, Launcher } from '../launch.ts';
import { killGroup } from './group.ts';
import { Keeper } from './keeper.ts';

/** For `--sandbox off`: a process group and a clean environment, with all the rights of the server's user. */
export function unconfinedLauncher(): Launcher {
  const keeper = new Keeper();
  return { confined: false, launch: (launch) => start(launch, keeper), close: () => keeper.close() };
}

async function start({ command, args, env, cwd }: Launch, keeper: Keeper): Promise<Launched> {
  const child = spawn(command, args, { env, cwd, detached: true, stdio: ['ignore', 'pipe', 'pipe', 'pipe'] });
  await once(child, 'spawn');
  const pid = child.pid!;
  const exited = new Promise<Exit>((resolve) =>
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
