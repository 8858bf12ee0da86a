import { stringifyJson } from '../core/json.ts';

const NONE = '–';

export function count(value: number): string {
  return value.toLocaleString('en');
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

export function percent(part: number, whole: number): string {
  if (whole === 0) return NONE;
  const tenths = Math.round((part / whole) * 1000);
  // Rounding must not turn "some" into "none" or "all".
  if (tenths === 0 && part > 0) return '<0.1%';
  return tenths === 1000 && part < whole ? '>99.9%' : `${tenths / 10}%`;
}

export function duration(ms: number | null | undefined): string {
  if (ms === null || ms === undefined) return NONE;
  const [value, unit] = ms < 1000 ? [ms, 'ms'] : ms < 120_000 ? [ms / 1000, 's'] : [ms / 60_000, 'min'];
  return `${Number(value.toFixed(value < 1 ? 2 : value < 100 ? 1 : 0))} ${unit}`;
}

export function size(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'KB', 'MB', 'GB'][power]}`;
}

const RELATIVE = new Intl.RelativeTimeFormat('en', { style: 'short' });

export function relativeTime(iso: string): string {
  const minutes = (Date.parse(iso) - Date.now()) / 60_000;
  const distance = Math.abs(minutes);
  if (distance < 1) return minutes < 0.1 ? 'just now' : 'in under a minute';
  if (distance < 60) return RELATIVE.format(Math.round(minutes), 'minute');
  if (distance < 48 * 60) return RELATIVE.format(Math.round(minutes / 60), 'hour');
  return RELATIVE.format(Math.round(minutes / (24 * 60)), 'day');
}

/** Escapes the characters that hide or reorder text, so that a reader sees what a skill would get. */
export function showInvisible(text: string): string {
  return text.replace(
    /[\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu,
    (char) => char.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`),
  );
}

export function json(value: unknown, indent?: number): string {
  return showInvisible(stringifyJson(value, indent) ?? '');
}

/** `rolled_back` becomes `Rolled back`. */
export function label(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll('_', ' ');
}
