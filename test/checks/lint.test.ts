import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { lint } from '../../src/checks/lint.ts';
import { RULES } from '../../src/checks/rules.ts';
import { findTargets } from '../../src/checks/targets.ts';
import { packageRoot } from '../../src/core/files.ts';
import { runCli } from '../support/cli.ts';
import { type Files, tempFolder, writeFiles } from '../support/files.ts';
import { startService } from '../support/service.ts';

const text = { type: 'string', description: 'Some text.' };
const objectOf = (properties: object, more = {}) => ({ type: 'object', properties, ...more });
const usualCases = [
  { input: { text: 'a' } },
  { input: { text: 'b' } },
  { input: { text: 'c' }, error: 'EXEC_FAILED' },
];

/** A skill that passes lint, apart from the overrides. */
function skill(id: string, manifest: object = {}, files: Record<string, unknown> = {}, folder = id): Files {
  const all = {
    'skill.yaml': stringify(
      {
        id,
        version: '1.0.0',
        description: `Counts ${id.replaceAll('_', '')}. Not for sums.`,
        routing_keywords: [id],
        input_schema: objectOf({ text }),
        output_schema: objectOf({ count: { type: 'integer' } }),
        ...manifest,
      },
      { aliasDuplicateObjects: false },
    ),
    'exec.mjs': 'export const run = () => ({ count: 1 });',
    'tests/cases.json': usualCases,
    ...files,
  };
  const content = (value: unknown) =>
    typeof value === 'string' || value === null ? value : JSON.stringify(value, null, 1);
  return Object.fromEntries(
    Object.entries(all).map(([path, value]) => [`${folder}/${path}`, content(value)]),
  );
}

const python = (code: string) => ({ 'exec.mjs': null, 'exec.py': code });
const input = (properties: object, more = {}) => ({ input_schema: objectOf(properties, more) });
const cases = (...list: object[]) => ({ 'tests/cases.json': list });

/** The id, the expected rule, the start of the reported line, manifest overrides, and other files. */
const flawed: [string, string, string, object, Record<string, unknown>?][] = [
  ['bad_timeout', 'does-not-load', 'timeout', { timeout: 'soon' }],
  ['bad_js', 'broken-code', 'let', {}, { 'exec.mjs': '\nlet = = 1;\n' }],
  ['no_export', 'broken-code', 'export', {}, { 'exec.mjs': 'export const walk = () => 1;' }],
  ['bad_python', 'broken-code', 'def', {}, python('\ndef run(:\n')],
  ['no_def', 'broken-code', 'def', {}, python('def walk(): pass\n')],
  ['bad_validator', 'broken-code', 'def', {}, { 'validator.py': 'def check(output): pass\n' }],
  ['lost_callee', 'unknown-skill', '- nobody', { permissions: { skills: ['nobody'] } }],
  ['misspelt_case', 'unreadable-case', '"ouput"', {}, cases(...usualCases, { input: {}, ouput: {} })],
  ['wrong_input', 'invalid-example', '- input', { examples: [{ input: { text: [] } }] }],
  ['wrong_output', 'invalid-example', '- input', { examples: [{ input: {}, output: { count: 'x' } }] }],
  ['wrong_file', 'invalid-example', '{', {}, { 'examples/one.json': { input: { other: 1 } } }],
  [
    'wrong_prompt',
    'invalid-example',
    '{',
    {},
    { 'exec.mjs': null, 'examples/a.json': { input: {}, output: [] } },
  ],
  ['wrong_value', 'invalid-example', '- []', { parameter_examples: { text: ['a', []] } }],
  ['self_denial', 'keyword-conflict', '- self_denial', { negative_keywords: ['denial'] }],
  ['misspelt_key', 'load-warning', 'tgas', { tgas: ['a'] }],
  ['only_praise', 'no-when-not-to-use', 'description', { description: 'Counts praise.' }],
  ['process_data', 'vague-id', 'id', {}],
  ['unmarked', 'no-keywords', 'routing_keywords', { routing_keywords: [] }],
  ['untyped', 'parameter-type', 'text', input({ text: { description: 'Any.' } })],
  ['undescribed', 'parameter-description', 'text', input({ text: { type: 'string' } })],
  [
    'crowded',
    'too-many-parameters',
    'input_schema',
    input({ text, a: text, b: text, c: text, d: text, e: text }),
  ],
  ['shapeless', 'no-output-schema', 'id', { output_schema: undefined }],
  [
    'either',
    'provider-schema',
    'anyOf',
    input({ text }, { anyOf: [{ required: ['text'] }, { maxProperties: 0 }] }),
  ],
  ['untried', 'too-few-cases', '[', {}, cases(...usualCases.slice(1))],
  ['sunny', 'no-edge-case', '[', {}, cases(...usualCases.map(({ input }) => ({ input })))],
  ['wordy', 'too-many-examples', 'examples', { examples: [...'abcdefghi'] }],
];

const clean: [string, object, Record<string, unknown>?][] = [
  ['plain', {}],
  ['chinese', { description: '统计字数。不适用于求和。' }],
  ['prose', { examples: ['Count "a b".', { input: 'two words', output: 'a count of 2' }] }],
  ['commonjs', {}, { 'exec.mjs': null, 'exec.js': 'exports.run = () => 1;' }],
  [
    'renamed',
    {},
    { 'exec.mjs': null, 'exec.ts': '\uFEFFconst f = (n: number) => n;\r\nexport { f as run };' },
  ],
  ['imported', {}, python('\uFEFFfrom elsewhere import walk as run\r\n')],
  ['hidden', { internal: true, description: 'Counts.', routing_keywords: [] }],
  ['referring', input({ text: { $ref: '#/$defs/text' } }, { $defs: { text } })],
  [
    'bounded',
    input({ text: { ...text, maxLength: 1 } }),
    cases(...usualCases.map(({ input }) => ({ input }))),
  ],
];

const s = await startService({
  skills: Object.assign(
    {},
    ...flawed.map(([id, , , manifest, files]) => skill(id, manifest, files)),
    ...clean.map(([id, manifest, files]) => skill(id, manifest, files)),
    skill('find_parcel', { description: 'Finds where a parcel is by its tracking code. Not for fees.' }),
    skill('locate_parcel', { description: 'Locates a parcel from a tracking code. Not for returns.' }),
    skill('shut', {
      output_schema: objectOf({ text }, { required: ['count'], additionalProperties: false }),
    }),
    skill('weigh_letter', { routing_keywords: ['Postage'] }),
    skill('sell_stamp', { routing_keywords: ['postage'] }),
    skill('evolving', {}, {}, 'evolving/1'),
    skill('evolving', { version: '1.1.0', ...input({ text, more: text }) }, {}, 'evolving/2'),
    skill('evolving', { version: '1.2.0' }, {}, 'evolving/3'),
    skill('evolving', { version: '2.0.0', output_schema: objectOf({}) }, {}, 'evolving/4'),
  ),
});
afterAll(() => s.close());

const { catalog } = s.service.registry;
const findingsOf = (ref: string) => lint({ ...findTargets(catalog, [ref]), catalog: catalog.view });

describe('each rule reports a file, a line and a fix', () => {
  test.each(flawed)('%s: %s', async (id, rule, lineStart) => {
    const findings = await findingsOf(id);
    expect([...new Set(findings.map((finding) => finding.rule))]).toEqual([rule]);
    const { file, line, fix } = findings[0]!;
    expect(relative(s.skillsDir, file).split('/')[0]).toBe(id);
    expect(readFileSync(file, 'utf8').split('\n')[line - 1]?.trim().slice(0, lineStart.length)).toBe(
      lineStart,
    );
    expect(fix).not.toBe('');
  });

  test('overlap', async () => {
    expect(await findingsOf('find_parcel')).toMatchObject([
      { rule: 'overlap', message: expect.stringContaining('locate_parcel') },
    ]);
    expect(await findingsOf('sell_stamp')).toMatchObject([
      { rule: 'overlap', message: expect.stringContaining('weigh_letter') },
    ]);
  });

  test('impossible-schema', async () => {
    expect(await findingsOf('shut')).toContainEqual(
      expect.objectContaining({ rule: 'impossible-schema', severity: 'error' }),
    );
  });

  test('breaking-change', async () => {
    expect(await findingsOf('evolving@1.2.0')).toMatchObject([
      {
        rule: 'breaking-change',
        message: expect.stringMatching(/input of 1.1.0.*more was removed/),
        fix: expect.stringContaining('2.0.0'),
      },
    ]);
    for (const version of ['1.0.0', '1.1.0', '2.0.0'])
      expect(await findingsOf(`evolving@${version}`)).toEqual([]);
  });
});

test.each(clean)('%s is clean', async (id) => expect(await findingsOf(id)).toEqual([]));

test('the command fails on an error, and on a warning only with --strict', async () => {
  const cwd = writeFiles(tempFolder(), {
    ...skill('helper', {}, {}, 'skills/a'),
    ...skill('slow', { timeout: 'soon' }, {}, 'skills/b'),
  });
  const run = (...args: string[]) => runCli(['lint', ...args], { cwd });
  const [all, warned, strict, unknown] = await Promise.all([
    run('--json'),
    run('helper'),
    run('helper', '--strict'),
    run('nobody'),
  ]);
  expect([all.code, warned.code, strict.code, unknown.code]).toEqual([1, 0, 1, 1]);
  expect(JSON.parse(all.stdout)).toMatchObject({
    errors: 1,
    warnings: 1,
    findings: [{ skill: 'helper' }, { skill: 'slow' }],
  });
  expect(warned.stdout).toMatch(/^skills\/a\/skill.yaml:1: warning \[vague-id\] .*\n {2}fix: /);
});

test('the manual lists every rule with its severity', () => {
  const manual = readFileSync(join(packageRoot, 'docs/testing.md'), 'utf8');
  const listed = [...manual.matchAll(/^\| `([a-z-]+)` +\| (error|warning) /gm)].map(([, rule, severity]) => [
    rule,
    severity,
  ]);
  expect(listed).toEqual(Object.entries(RULES).map(([rule, { severity }]) => [rule, severity]));
});
