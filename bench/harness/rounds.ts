import { load, type Load, type Measured } from './load.ts';

export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);

/** V8 takes about this long to optimise a whole server. */
const WARM_UP_SECONDS = Number(process.env.BENCH_WARM_UP ?? 5);

export interface Row {
  work: string;
  measured: string;
  goal: string;
  met: boolean;
}

/** Warms up each server, then alternates between them, so that background load affects all equally. */
export async function interleave<Name extends string>(
  contenders: Record<Name, Load>,
): Promise<Record<Name, Measured[]>> {
  const entries = Object.entries<Load>(contenders).map(([name, work]) => ({
    name,
    work,
    rounds: [] as Measured[],
  }));
  for (const { work } of entries) await load({ ...work, seconds: WARM_UP_SECONDS });
  for (let round = 0; round < ROUNDS; round++)
    for (const { work, rounds } of round % 2 ? entries.toReversed() : entries) rounds.push(await load(work));
  return Object.fromEntries(entries.map(({ name, rounds }) => [name, rounds])) as Record<Name, Measured[]>;
}

export function median(numbers: number[]): number {
  return numbers.toSorted((a, b) => a - b)[Math.floor(numbers.length / 2)] ?? NaN;
}

export function typical(rounds: Measured[], figure: keyof Measured = 'perSecond'): number {
  return median(rounds.map((round) => round[figure]));
}

/** The median of each round's own ratio. */
export function ratio(ours: Measured[], theirs: Measured[], figure: keyof Measured = 'perSecond'): number {
  return median(ours.map((round, at) => round[figure] / (theirs[at]?.[figure] ?? NaN)));
}

export function rateRow(
  work: string,
  ours: Measured[],
  peer: string,
  theirs: Measured[],
  least: number,
): Row {
  const times = ratio(ours, theirs);
  const rates = `${Math.round(typical(ours))} against ${Math.round(typical(theirs))} a second`;
  return {
    work,
    measured: `${times.toFixed(2)}× ${peer} (${rates})`,
    goal: `${least}×`,
    met: times >= least,
  };
}

export function timeRow(work: string, ms: number, mostMs: number): Row {
  return { work, measured: `${ms.toFixed(ms < 10 ? 2 : 0)} ms`, goal: `${mostMs} ms`, met: ms <= mostMs };
}

export async function repeat(times: number, measure: (round: number) => Promise<number>): Promise<number[]> {
  const figures: number[] = [];
  for (let round = 0; round < times; round++) figures.push(await measure(round));
  return figures;
}
