// How a process shows that it is alive, and how others check, before they clean up what it owns.

/**
 * Calls `beat` repeatedly, pausing between calls so that they never overlap. A failed beat is ignored, since it
 * only counts as missed. The timer does not keep the process alive. Returns a stop function.
 */
export function startHeartbeat(intervalMs: number, beat: () => Promise<unknown>): () => void {
  let stopped = false;
  const scheduleNext = (): void => void (stopped || timer.refresh());
  const timer = setTimeout(() => void beat().then(scheduleNext, scheduleNext), intervalMs).unref();
  return () => {
    stopped = true;
    clearTimeout(timer);
  };
}

/** For a process on the same host, this detects an exit without waiting for missed heartbeats. */
export function isProcessRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}
