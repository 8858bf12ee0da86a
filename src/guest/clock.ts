// Saved before a skill's code can replace it.
const { hrtime } = process;

/** `CLOCK_MONOTONIC`, which the host and its workers share. */
export function monotonicMs(): number {
  const time = hrtime();
  return time[0] * 1e3 + time[1] / 1e6;
}
