import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { serveCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';

const keeper = `import fs from 'node:fs'; export function run(_, ctx) { fs.writeFileSync('out', 'x'.repeat(1e5)); ctx.keep('out'); return {}; }`;

// Only root can mount the small file system that it fills.
test.skipIf(process.getuid?.() !== 0)(
  'a full disk fails only what needs it, and the service recovers',
  async () => {
    const disk = tempFolder();
    execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=8m', 'tmpfs', disk]);
    onTestFinished(() => void execFileSync('umount', ['--lazy', disk]));
    const skills = writeFiles(tempFolder(), {
      ...codeSkill('echo', 'export const run = (input) => input;'),
      ...codeSkill('cold', 'export const run = (input) => input;'),
      ...codeSkill('keeper', keeper),
    });
    const s = await serveCli(['--skills', skills, '--data', join(disk, 'data')]);
    onTestFinished(async () => void (await s.stop()));
    const job = () =>
      s.request(
        'POST',
        '/v1/skills/echo/invoke',
        { input: { pad: 'x'.repeat(1e5) } },
        { prefer: 'respond-async' },
      );
    const withFile = () => s.request('POST', '/v1/skills/echo/invoke', { files: { a: 'x'.repeat(1e5) } });
    for (const id of ['echo', 'keeper']) expect((await s.invoke(id)).success).toBe(true);

    const filler = join(disk, 'filler');
    const fill = () =>
      expect(() => writeFileSync(filler, Buffer.alloc(8 * 1024 ** 2), { flag: 'a' })).toThrow(/ENOSPC/);
    fill();
    expect((await s.invoke('echo', { a: 1 })).data).toEqual({ a: 1 });
    for (const attempt of [
      () => s.invoke('keeper'),
      () => s.invoke('cold'),
      async () => (await job()).body,
      async () => (await withFile()).body,
    ]) {
      fill();
      const { error } = await attempt();
      expect(error).toMatchObject({
        code: expect.stringMatching(/UNAVAILABLE|RESOURCE_EXCEEDED/),
        message: expect.stringMatching(/disk|ENOSPC/i),
      });
    }

    rmSync(filler);
    for (const id of ['keeper', 'cold']) expect((await s.invoke(id)).success).toBe(true);
    expect([(await job()).status, (await withFile()).status]).toEqual([202, 200]);
  },
);
