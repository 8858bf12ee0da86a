import type { ExitStatus, LaunchOptions, TemplateOptions } from '../launch.ts';

/** The Node flag that the supervisor needs in order to fork safely. See kernel/fork.ts. */
export const FORK_SAFE_NODE_FLAG = '--single-threaded';

export type SupervisorRequest =
  /** Without `highestAbi` nothing is confined, and the launch must have a template. */
  | { type: 'launch'; id: number; launch: LaunchOptions; highestAbi?: number }
  | { type: 'load'; highestAbi?: number }
  | { type: 'warm-up'; command: string; template: TemplateOptions; highestAbi?: number }
  /** For an unconfined process group, which the server starts itself. */
  | { type: 'watch' | 'unwatch'; pid: number };

export type SupervisorEvent =
  /** Carries a socket handle. Sent once each for descriptors 1, 2 and 3. */
  | { type: 'stream'; id: number }
  | { type: 'started'; id: number; pid: number; abi?: number }
  | { type: 'failed'; id: number; reason: string }
  | { type: 'exited'; id: number; exit: ExitStatus }
  /** Sent whenever a template starts or ends. */
  | { type: 'templates'; pids: number[] }
  | { type: 'notice'; message: string };

/** Sends SIGKILL to a process group. Does nothing if the group has already exited. */
export function killGroup(leader: number): void {
  try {
    process.kill(process.platform === 'win32' ? leader : -leader, 'SIGKILL');
  } catch {
    // The group no longer exists.
  }
}
