import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { ProgressBar } from '../../src/cli/output.ts';
import { runCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { startService } from '../support/service.ts';
import { Gates } from './gated.ts';

const gates = new Gates();
const repeat = `
  import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
  export async function run({ times }, ctx) {
    ctx.progress(0.25, 'reading');
    mkdirSync('out');
    writeFileSync('out/b.txt', readFileSync('a.txt', 'utf8').repeat(times));
    await ctx.keep('out/b.txt');
  }`;
const schema = 'input_schema: {type: object, properties: {times: {type: integer}}}';
const s = await startService({ skills: { ...codeSkill('repeat', repeat, schema), ...gates.skill('gated') } });
afterAll(() => s.close());
const job = (args: string[], cwd?: string) =>
  runCli(['job', ...args], { cwd, env: { SKILLHOST_URL: s.url } });

test('job submit sends files, shows a bar, prints the result and saves the output files', async () => {
  const cwd = writeFiles(tempFolder(), { 'a.txt': 'ab' });
  const args = ['submit', 'repeat', '--attach', 'a.txt', '--save-to', 'saved', '--times', '3'];
  const { code, stdout, stderr } = await job(args, cwd);
  expect([code, JSON.parse(stdout).status]).toEqual([0, 'succeeded']);
  expect(stderr).toContain('[######------------------]  25% reading');
  expect(readFileSync(join(cwd, 'saved/out/b.txt'), 'utf8')).toBe('ababab');
});

test('a detached job can be cancelled, and following it then exits with 1', async () => {
  const accepted = await job(['submit', 'gated', '--detach', '--input', JSON.stringify(gates.gate().input)]);
  const { id } = JSON.parse(accepted.stdout);
  expect((await job(['cancel', id])).code).toBe(0);
  const { code, stdout } = await job(['follow', id]);
  expect([code, JSON.parse(stdout).status]).toEqual([1, 'cancelled']);
  expect(await job(['follow', 'req_none'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('No such'),
  });
});

test("on a terminal the bar is redrawn below the log, and a skill's escape codes are blanked", () => {
  const writes: string[] = [];
  const bar = new ProgressBar({ isTTY: true, write: (text: string) => writes.push(text) > 0 });
  bar.show({ type: 'progress', fraction: 7, message: '\x1b[2Jdone' });
  bar.show({ type: 'log', level: 'info', message: 'a line' });
  bar.end();
  const drawn = '\x1b[?7l[########################] 100%  [2Jdone\x1b[?7h';
  expect(writes).toEqual([`\r\x1b[K${drawn}`, `\r\x1b[Ka line\n${drawn}`, '\n']);
});
