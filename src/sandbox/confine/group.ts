/** Sends SIGKILL to a process group that may already be gone. */
export function killGroup(leader: number): void {
  try {
    process.kill(process.platform === 'win32' ? leader : -leader, 'SIGKILL');
  } catch {
    // Nothing is left of it.
  }
}
