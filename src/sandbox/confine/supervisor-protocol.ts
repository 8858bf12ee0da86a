import type { ExitStatus, LaunchOptions } from '../launch.ts';

export type SupervisorRequest =
  | { type: 'launch'; id: number; launch: LaunchOptions; highestAbi: number }
  /** For a group that the server started itself. */
  | { type: 'watch' | 'forget'; pid: number };

export type SupervisorEvent =
  /** Comes with a handle, once for each of the descriptors 1, 2 and 3. */
  | { type: 'stream'; id: number }
  | { type: 'started'; id: number; pid: number; abi: number }
  | { type: 'failed'; id: number; reason: string }
  | { type: 'exited'; id: number; exit: ExitStatus };

/** Sends SIGKILL to a process group that may already be gone. */
export function killGroup(leader: number): void {
  try {
    process.kill(process.platform === 'win32' ? leader : -leader, 'SIGKILL');
  } catch {
    // Nothing is left of it.
  }
}
