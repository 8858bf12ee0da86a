import { stringifyJson } from '../core/json.ts';

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

export function printJson(value: unknown): void {
  print(stringifyJson(value, 2));
}

/** Rows in aligned columns. */
export function printTable(rows: readonly (readonly string[])[]): void {
  const widths = rows[0]?.map((_, column) =>
    rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
  );
  for (const row of rows) {
    const line = row.map((cell, column) => cell.padEnd(widths?.[column] ?? 0)).join('  ');
    print(printable(line).trimEnd());
  }
}

/** Blanks the control characters but those in `kept`, so that a skill's text cannot drive the terminal. */
export function printable(text: string, kept = ''): string {
  return text.replace(/\p{Cc}/gu, (control) => (kept.includes(control) ? control : ' '));
}
