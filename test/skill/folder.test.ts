import { execFileSync } from 'node:child_process';
import { linkSync, symlinkSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { SKILL_KINDS } from '../../src/kinds/kinds.ts';
import { readCases } from '../../src/skill/cases.ts';
import { loadSkill } from '../../src/skill/load.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { HANDLER, load, problemsOf, skillOf } from './load.ts';

describe('choosing the kind', () => {
  test.each([
    [{ 'exec.ts': '' }, { kind: 'code', entry: { language: 'node', path: 'exec.ts' } }],
    [{ 'exec.py': '' }, { kind: 'code', entry: { language: 'python', path: 'exec.py' } }],
    [{ 'prompt.md': '\uFEFFBe brief.\r\nBe kind.' }, { kind: 'model', instructions: 'Be brief.\nBe kind.' }],
    [{ 'skill.yaml': 'instructions: Be brief.' }, { kind: 'model', instructions: 'Be brief.' }],
    [{}, { kind: 'model', instructions: 'Described.' }],
    [{ 'skill.yaml': 'steps: [{skill: a}]' }, { kind: 'workflow', workflow: { refs: ['a'] } }],
    [{ 'workflow.json': '{"steps": [{"skill": "b"}]}' }, { kind: 'workflow', workflow: { refs: ['b'] } }],
  ])('%j', async (files, { kind, ...implementation }) => {
    expect(await skillOf('description: Described.', files)).toMatchObject({
      kind: { name: kind },
      implementation,
    });
  });

  test('a workflow file needs no manifest, and its problems have its line numbers', async () => {
    const flow = '{\n\t"version": 1.10,\n\t"steps": [\n\t\t{"skill": "a"},\n\t\tSTEP\n\t]\n}';
    const { skill } = await load({ 'workflow.json': flow.replace('STEP', '{"skill": "b"}') }, 'chain_v1');
    expect(skill).toMatchObject({ id: 'chain', version: '1.10.0', source: { manifest: 'workflow.json' } });
    const { problems } = await load({ 'workflow.json': flow.replace('STEP', '{"skill": "b", "wen": 1}') });
    expect(problems).toEqual([expect.stringMatching(/^workflow.json:5 error: .*"wen"/)]);
  });

  test.each([
    ['steps: [{skill: a}]', HANDLER, /steps or code/],
    ['id: a', {}, /has no implementation/],
    ['description: A.\nsteps:', {}, /needs a list of steps/],
    ['description: A.\nstesp: [{skill: a}]', {}, /did you mean "steps"/],
  ])('%j is rejected', async (manifest, files, cause) => {
    const { skill, problems } = await load({ 'skill.yaml': manifest, ...files });
    expect(skill).toBeUndefined();
    expect(problems.join()).toMatch(cause);
  });

  test('a second handler causes a warning', async () => {
    expect(await problemsOf('id: a', { 'exec.ts': '', 'exec.py': '' })).toEqual([
      'exec.py:1 warning: is ignored, because there is exec.ts',
    ]);
  });
});

describe('the digest', () => {
  const digestOf = async (files: Record<string, string>, name?: string) =>
    (await skillOf('id: a', { ...HANDLER, ...files }, name)).digest;

  test('covers all paths and contents, but not the location or ignored files', async () => {
    const plain = await digestOf({ 'data/a': 'bc' });
    const ignored = {
      '.git/HEAD': 'x',
      '__pycache__/a.pyc': 'x',
      '.exec.js.swp': 'x',
      'exec.js~': 'x',
      '.DS_Store': 'x',
    };
    expect(await digestOf({ 'data/a': 'bc', ...ignored, 'inner/skill.yaml': 'id: b' }, 'elsewhere')).toBe(
      plain,
    );
    const others = [{ 'data/ab': 'c' }, { 'data/a': 'bd' }, { 'data/a': 'bc', '.env': '' }];
    expect(new Set([plain, ...(await Promise.all(others.map((files) => digestOf(files))))]).size).toBe(4);
  });

  test('excludes pipes, and links that point outside the skill', async () => {
    const top = writeFiles(tempFolder(), {
      'secret/key': 'hush',
      'a/skill.yaml': 'description: A.',
      'a/lib/x.txt': 'x',
    });
    const folder = join(top, 'a');
    const links = {
      key: '../secret/key',
      all: join(top, 'secret'),
      dangling: 'nowhere',
      loop: '.',
      alias: 'lib',
    };
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(folder, name));
    execFileSync('mkfifo', [join(folder, 'pipe')]);
    const { skill, problems } = await loadSkill(folder, { kinds: SKILL_KINDS });
    expect(skill?.source.files).toEqual(['alias/x.txt', 'lib/x.txt', 'skill.yaml']);
    expect(problems.map(({ file }) => file).sort()).toEqual(
      ['all', 'dangling', 'key', 'loop'].map((name) => join(folder, name)),
    );
  });

  test('a folder with too many files is rejected', async () => {
    const folder = writeFiles(tempFolder(), { 'skill.yaml': 'description: A.', empty: '' });
    for (let count = 0; count < 10_000; count++) linkSync(join(folder, 'empty'), join(folder, `${count}`));
    expect(await loadSkill(folder, { kinds: SKILL_KINDS })).toMatchObject({
      problems: [{ message: expect.stringMatching(/more than 10000 files/) }],
    });
  });

  test('a folder over the size limit is rejected without being read', async () => {
    const { folder } = await load({ 'skill.yaml': 'description: A.', big: '' });
    truncateSync(join(folder, 'big'), 2 ** 30);
    expect(await loadSkill(folder, { kinds: SKILL_KINDS })).toMatchObject({
      problems: [{ message: expect.stringMatching(/larger than 128 MB/) }],
    });
  });
});

describe('cases', () => {
  test('are read from tests/ and examples/, with exact integers and line numbers', async () => {
    const skill = await skillOf('id: a', {
      ...HANDLER,
      'tests/cases.json':
        '\uFEFF[\r\n{"name": "long", "input": {"n": 2026010100000000001}},\r\n{"request": "do a"}\r\n]',
      'examples/bad one.json': '{"input": {}, "error": {"code": "INVALID_PARAMS"}}',
    });
    expect(await readCases(skill)).toMatchObject({
      cases: [
        { name: 'long', line: 2, origin: 'tests', input: { n: 2026010100000000001n } },
        { name: 'case 2', line: 3, request: 'do a' },
        { name: 'bad one', origin: 'examples', error: 'INVALID_PARAMS' },
      ],
      problems: [],
    });
  });

  test.each(['outptu', 'expected'])('an expectation under the key %s is an error', async (key) => {
    const skill = await skillOf('id: a', { ...HANDLER, 'tests/cases.json': `[{"input": {},\n"${key}": 1}]` });
    expect((await readCases(skill)).problems).toMatchObject([{ severity: 'error', line: 2, skill: 'a' }]);
  });

  test("a model skill's example files become prompt examples", async () => {
    const skill = await skillOf('description: Adds.', {
      'examples/1.json': '{"input": {"a": 1}, "thought": "Easy", "output": 2}',
      'examples/2.json': '{"input": {}, "error": "INVALID_PARAMS"}',
    });
    expect(skill.examples).toEqual([{ input: { a: 1 }, thought: 'Easy', output: 2 }]);
  });
});

test.each([
  [1024, 0],
  [1025, 1],
])('a description of %i emoji is measured in characters', async (count, warnings) => {
  const skillMd = `---\nname: a\ndescription: ${'📦'.repeat(count)}\n---\nPack.`;
  const { problems } = await load({ 'SKILL.md': skillMd });
  expect(problems.filter((problem) => problem.includes('longer than'))).toHaveLength(warnings);
});
