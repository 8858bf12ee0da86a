const DAY_MS = 86_400_000;

export function run({ start, end }: { start: string; end: string }): { days: number } {
  // A date with no time is parsed as midnight UTC, so every day has the same length.
  return { days: (Date.parse(end) - Date.parse(start)) / DAY_MS };
}
