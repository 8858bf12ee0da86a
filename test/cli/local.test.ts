import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { readSettings } from '../../src/app/settings.ts';
import { runCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';

const schema =
  'input_schema: {type: object, properties: {n: {type: integer}, id: {type: string}, on: {type: boolean}, data: {type: array, items: {type: string}}}}';
const copy = `import fs from 'node:fs'; export async function run(_, ctx) { fs.copyFileSync('in.json', 'out.json'); await ctx.keep('out.json'); return {}; }`;
const cwd = writeFiles(tempFolder(), {
  ...codeSkill(
    'echo',
    'export function run(input) { console.log("printed"); return input; }',
    schema,
    'skills/echo',
  ),
  ...codeSkill('copy', copy, '', 'skills/copy'),
  'skills/broken/skill.yaml': 'id: broken\ndescription: Broken.\ntimeout: soon\n',
  'in.json': '\ufeff{"n": 7}',
});

test('list shows the skills and load errors', async () => {
  const { stdout, stderr } = await runCli(['list'], { cwd });
  expect(stdout).toBe('copy  0.0.0  The copy skill.\necho  0.0.0  The echo skill.\n');
  expect(stderr).toMatch(/broken\/skill.yaml:3: error: .*timeout/);
});

test('describe prints YAML or JSON', async () => {
  const [yaml, json] = [
    await runCli(['describe', 'echo'], { cwd }),
    await runCli(['describe', 'echo', '--json'], { cwd }),
  ];
  expect(JSON.parse(json.stdout)).toMatchObject({ id: 'echo', input_schema: { type: 'object' } });
  expect(parse(yaml.stdout)).toEqual(JSON.parse(json.stdout));
});

test('describe reports why a skill fails to load', async () => {
  const { code, stderr } = await runCli(['describe', 'broken'], { cwd });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/skill.yaml:3: error: .*timeout/)]);
});

describe('run', () => {
  test.each([
    [['--input', '{"n": 7}'], { n: 7 }],
    [['--input', '@in.json'], { n: 7 }],
    [['--input', '-'], { n: 8 }],
    [
      ['--n', '-5', '--on', '--id=2026010100000000001', '--skills', 'skills'],
      { n: -5, on: true, id: '2026010100000000001' },
    ],
    [['--input', '{"n": 1, "id": 1.10}', '--n', '2'], { n: 2, id: '1.10' }],
    [['--', '--data', 'a', '--data', 'b'], { data: ['a', 'b'] }],
  ])('%j', async (args, data) => {
    const { code, stdout, stderr } = await runCli(['run', 'echo', ...args], { cwd, stdin: '{"n": 8}' });
    expect([code, JSON.parse(stdout).data, stderr]).toEqual([0, data, 'printed\n']);
  });

  test('rejects parameters when --input is not an object', async () => {
    const { code, stderr } = await runCli(['run', 'echo', '--input', '[1]', '--n', '2'], { cwd });
    expect([code, stderr]).toEqual([1, expect.stringContaining('--input must be a valid JSON object')]);
  });

  test('exits with 1 on a failure', async () => {
    const { code, stdout } = await runCli(['run', 'echo', '--n', '2.5'], { cwd });
    expect([code, JSON.parse(stdout).error.code]).toEqual([1, 'INVALID_PARAMS']);
  });

  test('attaches input files and saves output files', async () => {
    await runCli(['run', 'copy', '--attach', 'in.json', '--save-to', 'saved'], { cwd });
    expect(readFileSync(join(cwd, 'saved/out.json'))).toEqual(readFileSync(join(cwd, 'in.json')));
  });
});

test('a flag overrides its variable, and an invalid value is reported with its source', () => {
  const env = {
    SKILLHOST_PORT: '1',
    SKILLHOST_SKILLS: '/a:/b',
    SKILLHOST_PUBLIC_URL: 'https://example.com/x/',
  };
  expect(readSettings({ port: '2' }, env)).toMatchObject({
    port: 2,
    skills: ['/a', '/b'],
    publicUrl: 'https://example.com/x',
  });
  expect(() => readSettings({}, { SKILLHOST_PORT: 'http' })).toThrow('SKILLHOST_PORT must be a whole number');
  expect(() => readSettings({ sandbox: 'no' }, {})).toThrow('--sandbox must be one of on, off');
});
