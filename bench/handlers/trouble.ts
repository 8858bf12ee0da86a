import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

const leaked: Buffer[] = [];

const ACTS: Record<string, () => unknown> = {
  hang: () => new Promise(() => undefined),
  spin: () => {
    for (;;);
  },
  crash: () => process.exit(3),
  throw: () => Promise.reject(new Error('as asked')),
  leak: () => leaked.push(Buffer.alloc(40e6, 1)),
  print: () => console.log(`${'x'.repeat(999)}\n`.repeat(3000)),
  fork: () => spawn('sh', ['-c', 'sleep 600 & sleep 600'], { detached: true, stdio: 'ignore' }).unref(),
  write: () => writeFileSync('left-behind', 'x'.repeat(100_000)),
  wait: () => setTimeout(200),
};

export async function run({ tag, act }: { tag: number; act: string }): Promise<{ tag: number }> {
  await ACTS[act]?.();
  return { tag };
}
