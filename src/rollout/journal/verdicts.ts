/** What came of running a failed call again. `changed` still fails, but with another code. */
export const REPLAY_VERDICTS = ['fixed', 'still_failing', 'changed', 'skipped'] as const;

export type Verdict = (typeof REPLAY_VERDICTS)[number];

export function countVerdicts(results: readonly { verdict: Verdict }[]): Record<Verdict, number> {
  const counts = { fixed: 0, still_failing: 0, changed: 0, skipped: 0 };
  for (const { verdict } of results) counts[verdict]++;
  return counts;
}
