import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { runCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { startModelServer } from '../support/model-server.ts';

const cwd = tempFolder();
writeFiles(join(cwd, 'skills'), {
  ...codeSkill(
    'double',
    'export const run = ({ n }) => n * 2;',
    'parameters: {type: object, properties: {n: {type: integer}}}',
  ),
  'double/tests/cases.json': JSON.stringify(
    [1, 2, 3].map((n) => ({ input: { n }, output: n * 2, request: `double ${n}` })),
  ),
  ...codeSkill('wrong', 'export const run = () => "]]><b>";'),
  'wrong/tests/cases.json': JSON.stringify([{ name: '<a & "b">\u001b[2J', input: {}, output: 'x' }]),
  'poem/prompt.md': 'Write a poem.',
  'poem/skill.yaml': 'description: Writes a poem.',
  'poem/examples/one.json': '{"input": {}, "output": "Roses"}',
  ...codeSkill('broken', '', 'timeout: soon'),
});

test('reports each case, with a diff, and fails for a failing case or a skill that does not load', async () => {
  const { code, stdout } = await runCli(['test', '--junit', 'out/junit.xml'], { cwd });
  expect(code).toBe(1);
  expect(stdout).toMatch(/\[1\/3\] double@0.0.0\n {2}pass {2}case 1/);
  expect(stdout).toMatch(/skills\/wrong\/tests\/cases.json:1\n.*\n.*\n +- expected "x"/);
  expect(stdout).toMatch(/\n3 passed, 2 failed, 1 skipped\n$/);
  expect(stdout).not.toContain('\u001b');
  const xml = readFileSync(join(cwd, 'out/junit.xml'), 'utf8');
  expect(xml).toContain('<testsuites tests="6" failures="2" errors="0" skipped="1">');
  expect(xml).toContain('name="&lt;a &amp; &quot;b&quot;>\uFFFD[2J"');
  expect(xml).toContain('"]]]]><![CDATA[><b>"');
});

test('without a model, cases that need one are skipped and the run succeeds', async () => {
  const { code, stdout } = await runCli(['test', 'double', 'poem', '--selection', '--json'], { cwd });
  expect([code, JSON.parse(stdout)]).toMatchObject([0, { passed: 3, failed: 0, skipped: 4 }]);
});

test('--selection measures the choice of skill and of arguments', async () => {
  const call = (name: string, text: string) => ({ toolCall: { name, arguments: text } });
  const model = await startModelServer(
    call('double', '{"n": "1"}'),
    call('double', '{"n": 9}'),
    call('wrong', '{}'),
    'Violets',
  );
  onTestFinished(() => model.close());
  const { code, stdout } = await runCli(['test', 'double', 'poem', '--selection', '--json'], {
    cwd,
    env: model.env,
  });
  expect([code, JSON.parse(stdout)]).toMatchObject([
    1,
    { passed: 5, failed: 2, selection: { asked: 3, picked: 2, filled: 1 } },
  ]);
  const { messages, tools } = model.requests[0]!.body;
  expect(messages).toEqual([{ role: 'user', content: 'double 1' }]);
  expect(tools.map((tool: any) => tool.function.name)).toEqual(['double', 'poem', 'wrong']);
});

const bundled = ['--skills', join(packageRoot, 'skills'), '--json'];

test('the bundled skills pass lint with no warning', async () => {
  const { code, stdout } = await runCli(['lint', '--strict', ...bundled]);
  expect([JSON.parse(stdout).findings, code]).toEqual([[], 0]);
});

test('the bundled skills pass their cases', async () => {
  const { code, stdout } = await runCli(['test', ...bundled]);
  const { passed, results } = JSON.parse(stdout);
  expect([results.filter(({ status }: any) => status === 'failed'), code]).toEqual([[], 0]);
  expect(passed).toBeGreaterThan(0);
});

test.each(['test', 'lint'])('%s fails on a folder with no skills', async (command) => {
  const { code, stderr } = await runCli([command, '--skills', 'skils'], { cwd });
  expect([code, stderr]).toEqual([1, expect.stringContaining('no skills to check')]);
});
