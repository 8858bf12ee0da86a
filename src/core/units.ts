export const KB = 1024;
export const MB = 1024 * KB;
export const GB = 1024 * MB;

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

export function megabytes(bytes: number): string {
  return `${Math.round(bytes / MB)} MB`;
}
