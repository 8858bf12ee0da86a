import { writeFileSync } from 'node:fs';
import type { Context } from '../../types/index.d.ts';

export function run({ tag, text, keep }: { tag: number; text: string; keep: boolean }, ctx: Context): object {
  writeFileSync(`${ctx.workdir}/note.txt`, text);
  if (keep) ctx.keep('note.txt');
  return { tag };
}
