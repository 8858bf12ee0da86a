import { expect, onTestFinished, test, vi } from 'vitest';
import { batchedStdout } from '../../src/core/telemetry.ts';

test('log lines of any size and script are written whole and in order', async () => {
  const chunks: Buffer[] = [];
  const write = vi.spyOn(process.stdout, 'write').mockImplementation((chunk) => {
    chunks.push(typeof chunk === 'string' ? Buffer.from(chunk) : (chunk as Buffer));
    return true;
  });
  onTestFinished(() => write.mockRestore());
  const lines = [1, 40_000, 80_000, 3, 300_000, 85_000, 85_000, 2].map(
    (size, at) => `${at}${'订'.repeat(size)}\n`,
  );
  const stream = batchedStdout();
  for (const line of lines) stream.write(line);
  await expect.poll(() => Buffer.concat(chunks).toString() === lines.join('')).toBe(true);
});
