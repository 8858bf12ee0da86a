import { existsSync } from 'node:fs';
import { afterAll, beforeAll, expect, inject, test } from 'vitest';
import { agentCaller } from '../../src/core/call.ts';
import { tempFolder } from '../support/files.ts';
import { openHarness, type Harness } from './harness.ts';

let h: Harness;
beforeAll(async () => {
  h = await openHarness({ env: { TOKEN: 'token-value', TZ: 'Asia/Tokyo' } });
  h.sandbox.warmUp();
});
afterAll(() => h.close());

const isSpare = (home: string) => /\/s\d+\/home$/.test(home);

/** Resolves when a spare has been started that holds no skill's code yet. */
function spareReady() {
  const isUnused = (entries: string[]) => (path: string) =>
    isSpare(path) && !entries.includes(path.replace(/home$/, 'code/skill'));
  return expect.poll(() => h.runFolderEntries().some(isUnused(h.runFolderEntries()))).toBe(true);
}

const REPORTS = `import fs from 'node:fs';
import { SkillError } from 'skillhost';
import { word } from './lib/word';
export function run({ fail }) {
  if (fail) fs.readFileSync(import.meta.dirname + '/missing.txt');
  const { HOME: home, TOKEN: token = null } = process.env;
  return { home, token, word, code: import.meta.dirname, pid: process.pid, isError: !!SkillError };
}`;
const FILES = { 'lib/word.ts': 'export const word: string = "linked";' };

test("a spare gets one skill's files and variables, and serves one caller", async () => {
  const granted = await h.skill(REPORTS, 'permissions: {env: [TOKEN]}', FILES);
  const seen = [];
  for (const [skill, agent] of [
    [granted, 'a'],
    [granted, 'b'],
    [await h.skill(REPORTS, '', FILES), 'a'],
  ] as const) {
    await spareReady();
    seen.push(await h.data(skill, {}, { caller: agentCaller(agent) }));
  }
  expect(seen.map(({ home, word }) => [isSpare(home), word])).toEqual(Array(3).fill([true, 'linked']));
  expect(seen.map(({ token }) => token)).toEqual(['token-value', 'token-value', null]);
  expect(new Set(seen.map(({ pid }) => pid)).size).toBe(3);

  const { failure } = await h.run(granted, { fail: true }, { caller: agentCaller('a') });
  expect(failure.message).toContain("open 'missing.txt'");
  process.kill(seen[0].pid, 'SIGKILL');
  await expect.poll(() => [seen[0].home, seen[0].code].map(existsSync)).toEqual([false, false]);
});

test.each([
  ['a path grant', `permissions: {write: ["${tempFolder()}"]}`],
  ['sockets', 'permissions: {network: true}'],
  ['its own memory limit', 'memory: 128MB'],
  ['a variable that Node reads at start-up', 'permissions: {env: [TZ]}'],
])('a skill with %s gets a process of its own', async (_name, manifest) => {
  await spareReady();
  expect(isSpare((await h.data(await h.skill(REPORTS, manifest, FILES))).home)).toBe(false);
});

test.skipIf(!inject('canConfine'))(
  "a spare cannot change its code, or reach another spare's folders",
  async () => {
    await spareReady();
    const other = await h.data(await h.skill(REPORTS, '', FILES));
    const skill = await h.skill(`import fs from 'node:fs';
    const codeOf = (act) => { try { act(); return 'allowed'; } catch (error) { return error.code; } };
    export const run = ({ code, home }) => [process.env.HOME, ...[
      () => fs.appendFileSync(import.meta.filename, ' '),
      () => fs.writeFileSync(import.meta.dirname + '/new.js', ''),
      () => fs.linkSync(import.meta.filename, 'link'),
      () => fs.readdirSync(code),
      () => fs.readdirSync(home),
    ].map(codeOf)];`);
    await spareReady();
    const [home, ...outcomes] = await h.data(skill, other);
    expect(isSpare(home)).toBe(true);
    expect(outcomes).toEqual(['EACCES', 'EACCES', 'EXDEV', 'EACCES', 'EACCES']);
  },
);
