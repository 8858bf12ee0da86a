import { SkillError } from 'skillhost';

interface Input {
  transit_hours: number;
  shipped_at?: string | null;
  utc_offset_hours: number;
}

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const ROUND = { startMs: 9 * HOUR_MS, endMs: 18 * HOUR_MS, lengthMs: 3 * HOUR_MS };
/** The share by which transit can run late. */
const SLACK = 0.25;

export function run({ transit_hours, shipped_at, utc_offset_hours }: Input): {
  earliest: string;
  latest: string;
} {
  const shippedMs = shipped_at ? Date.parse(shipped_at) : Date.now();
  if (Number.isNaN(shippedMs))
    throw new SkillError('shipped_at must look like 2026-01-02T09:30:00Z.', 'INVALID_PARAMS');
  const offsetMs = utc_offset_hours * HOUR_MS;
  const departure = (hours: number): number =>
    nextDeparture(shippedMs + hours * HOUR_MS + offsetMs) - offsetMs;
  return {
    earliest: new Date(departure(transit_hours)).toISOString(),
    latest: new Date(departure(transit_hours * (1 + SLACK)) + ROUND.lengthMs).toISOString(),
  };
}

/** The first local time, from `localMs` on, at which a courier can set out and finish the round that day. */
function nextDeparture(localMs: number): number {
  const midnightMs = Math.floor(localMs / DAY_MS) * DAY_MS;
  const isSunday = new Date(localMs).getUTCDay() === 0;
  if (isSunday || localMs + ROUND.lengthMs > midnightMs + ROUND.endMs)
    return nextDeparture(midnightMs + DAY_MS);
  return Math.max(localMs, midnightMs + ROUND.startMs);
}
