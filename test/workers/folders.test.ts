import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { startService } from '../support/service.ts';
import { openHarness, times, callWithProgress, type Harness } from './harness.ts';

let h: Harness;
let outside: string;
beforeAll(async () => {
  h = await openHarness();
  outside = writeFiles(tempFolder(), { 'secret.txt': 'secret' });
});
afterAll(() => h.close());

const js = (body: string) =>
  `import fs from 'node:fs'; export async function run({ outside, act }, ctx) { ${body} }`;

test.each([
  [
    js(
      'fs.writeFileSync(ctx.workdir + "/out.txt", fs.readFileSync(ctx.workdir + "/in/名 a.txt")); ctx.keep(ctx.workdir + "/out.txt");',
    ),
    4,
  ],
  ['import shutil\ndef run(ctx):\n    shutil.copy("in/名 a.txt", "out.txt")\n    ctx.keep("./out.txt")', 1],
])('input and output files stay with their own call (%#)', async (code, slots) => {
  const skill = await h.skill(code, `concurrency: ${slots}`);
  await times(30, async (n) => {
    const content = Buffer.from([n, 0xff]);
    const { outputFiles } = await h.run(skill, {}, { files: [{ path: 'in/名 a.txt', content }] });
    expect(outputFiles).toEqual([{ path: 'out.txt', content }]);
  });
});

test.each([
  ['a path outside', 'ctx.keep("../x");', 'PERMISSION_DENIED'],
  ['an absolute path outside', 'ctx.keep(outside + "/secret.txt");', 'PERMISSION_DENIED'],
  ['a link', 'fs.symlinkSync(outside + "/secret.txt", "a"); ctx.keep("a");', 'PERMISSION_DENIED'],
  ['a path through a link', 'fs.symlinkSync(outside, "a"); ctx.keep("a/secret.txt");', 'PERMISSION_DENIED'],
  [
    'a request folder swapped for a link',
    'fs.rmdirSync(ctx.workdir); fs.symlinkSync(outside, ctx.workdir); ctx.keep("secret.txt");',
    'PERMISSION_DENIED',
  ],
  ['a folder', 'fs.mkdirSync("a"); ctx.keep("a");', 'PERMISSION_DENIED'],
  ['a file that is not there', 'ctx.keep("a");', 'EXEC_FAILED'],
  ['too many files', 'for (let n = 0; n < 1001; n++) ctx.keep(`${n}`);', 'RESOURCE_EXCEEDED'],
  [
    'too many bytes',
    'fs.writeFileSync("a", ""); fs.truncateSync("a", 70e6); ctx.keep("a");',
    'RESOURCE_EXCEEDED',
  ],
])('ctx.keep refuses %s', async (_name, body, code) => {
  const { failure } = await h.run(await h.skill(js(body)), { outside });
  expect(failure?.code).toBe(code);
  expect(failure.message).not.toContain(outside);
  expect(readdirSync(outside)).toEqual(['secret.txt']);
});

test('a request folder is deleted however its call ends, and no link in it is followed', async () => {
  const skill = await h.skill(
    js(`fs.mkdirSync('leftover/locked', { recursive: true }); fs.mkdirSync('leftover/shut', 0); fs.symlinkSync(outside, 'leftover/link');
      ctx.progress(0);
      if (act === 'throw') throw new Error('no');
      if (act === 'crash') process.exit(1);
      if (act === 'hang') await new Promise(() => {});`),
  );
  for (const act of ['return', 'throw', 'crash', 'hang']) {
    const { call, reported } = callWithProgress();
    const result = h.run(
      skill,
      { outside, act },
      { call, files: [{ path: 'leftover.txt', content: Buffer.from('') }] },
    );
    await reported;
    if (act === 'hang') call.cancel();
    await result;
    await expect.poll(() => h.runFolderEntries().filter((path) => path.includes('leftover'))).toEqual([]);
  }
  expect(readdirSync(outside)).toEqual(['secret.txt']);
});

test('startup deletes only the folders of dead processes, and shutdown deletes its own', async () => {
  const dataDir = tempFolder();
  const runs = join(dataDir, 'run');
  const living = await openHarness({ dataDir });
  const [own = ''] = readdirSync(runs);
  const dead = own.replace(`-${process.pid}-`, `-${spawnSync('true').pid}-`);
  writeFiles(runs, { [`${dead}/w1/1/left.txt`]: '' });

  const second = await openHarness({ dataDir });
  expect([existsSync(join(runs, own)), existsSync(join(runs, dead))]).toEqual([true, false]);
  await Promise.all([living.close(), second.close()]);
  expect(readdirSync(runs)).toEqual([]);
});

test("late writes by a finished call do not end up in the next call's folder", async () => {
  const skill = await h.skill(
    js(`if (act) setTimeout(() => { fs.writeFileSync('late', ''); console.log('wrote late'); });
      return fs.readdirSync('.');`),
  );
  await h.data(skill, { act: 'late' });
  await expect.poll(() => h.logs.some(({ msg }) => msg === 'wrote late')).toBe(true);
  expect(await h.data(skill)).toEqual([]);
});

test('a folder that has long been empty is still checked after each call', async () => {
  const node = `import fs from 'node:fs';
export function run({ act }) {
  const found = fs.readdirSync('.');
  if (act === 'age') fs.utimesSync('.', 0, 0);
  if (act === 'write') fs.writeFileSync('secret', '');
  return found;
}`;
  const python = `import os
def run(act):
    found = os.listdir()
    if act == "age": os.utime(".", (0, 0))
    if act == "write": open("secret", "w").close()
    return found`;
  // Only an unconfined skill can set its folder's time.
  const skills = { ...codeSkill('node', node), ...codeSkill('python', python) };
  const aged = await startService({ skills, settings: { sandbox: 'off' } });
  onTestFinished(() => aged.close());
  for (const id of ['node', 'python'])
    for (const act of ['age', 'look', 'write', 'look'])
      expect((await aged.invoke(id, { act })).data).toEqual([]);
});
