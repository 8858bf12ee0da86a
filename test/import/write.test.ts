import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { beforeEach, expect, test } from 'vitest';
import type { JsonObject } from '../../src/core/json.ts';
import { toYaml } from '../../src/import/merge.ts';
import { assignIds, writeFolders, type WriteOptions } from '../../src/import/write.ts';
import { parseYaml } from '../../src/skill/yaml.ts';
import { tempFolder, writeFiles } from '../support/files.ts';

const text = { type: 'string' };
const schema = (properties: JsonObject, ...required: string[]) => ({ type: 'object', properties, required });
const FIRST = {
  description: 'First.',
  input_schema: schema({ a: text }),
  output_schema: schema({ x: text }),
};

let out: string;
const path = (file: string) => join(out, 'tool', file);
const read = (file = 'skill.yaml') => readFileSync(path(file), 'utf8');
const edit = (from: string, to: string) => writeFileSync(path('skill.yaml'), read().replace(from, to));

async function importTool(changes: JsonObject = {}, options: Partial<WriteOptions> = {}, code = '// one\n') {
  const folder = { id: 'tool', manifest: { ...FIRST, ...changes }, files: { 'exec.js': code } };
  return (await writeFolders([folder], { out, source: 'test', ...options }))[0]!;
}

beforeEach(async () => {
  out = tempFolder();
  expect(await importTool()).toMatchObject({ status: 'created', version: '1.0.0' });
});

test.each([
  ['1.0.1', { description: 'Second.' }, 'changed description from "First." to "Second."'],
  ['1.1.0', { input_schema: schema({ a: text, b: text }) }, 'added input_schema.properties.b'],
  ['2.0.0', { input_schema: schema({ a: text }, 'a') }, 'breaking: a is now required'],
  ['2.0.0', { output_schema: schema({}) }, 'breaking: x was removed'],
])('an update to %s: %j', async (version, changes, detail) => {
  const details = expect.arrayContaining([detail]);
  expect(await importTool(changes)).toEqual({ id: 'tool', status: 'updated', version, details });
  expect(parseYaml(read()).value).toEqual({ id: 'tool', version, ...FIRST, ...changes });
  expect((await importTool(changes)).status).toBe('unchanged');
});

test("the author's edits, comments, version and files survive an update", async () => {
  edit('description: First.', '# Reviewed.\ndescription: Mine.\ntimeout: 5s');
  edit('1.0.0', '1.10');
  writeFiles(out, { 'tool/exec.js': '// mine\n', 'tool/tests/cases.json': '[]' });
  expect((await importTool({ input_schema: schema({ a: text, b: text }) })).version).toBe('1.11.0');
  expect(read()).toMatch(/# Reviewed.\ndescription: Mine.\ntimeout: 5s\n[^]* b:/);
  expect([read('exec.js'), read('tests/cases.json')]).toEqual(['// mine\n', '[]']);
});

test('a conflict leaves the folder as it is, and force overwrites only the conflict', async () => {
  edit('description: First.', 'description: Mine.\ntimeout: 5s');
  const before = read();
  const refused = await importTool({ description: 'Theirs.' }, {}, '// two\n');
  expect([refused.status, refused.details[0]]).toEqual([
    'refused',
    expect.stringContaining('description was edited'),
  ]);
  expect([read(), read('exec.js')]).toEqual([before, '// one\n']);
  await importTool({ description: 'Theirs.' }, { force: true }, '// two\n');
  expect(parseYaml(read()).value).toMatchObject({ description: 'Theirs.', timeout: '5s' });
  expect(read('exec.js')).toBe('// two\n');
});

test('an edited file conflicts, but other line endings do not', async () => {
  writeFiles(out, { 'tool/exec.js': '// mine\n' });
  expect((await importTool({}, {}, '// two\n')).status).toBe('refused');
  writeFiles(out, { 'tool/exec.js': '// one\r\n', 'tool/skill.yaml': read().replaceAll('\n', '\r\n') });
  expect((await importTool({}, {}, '// two\n')).status).toBe('updated');
});

test('nothing is written in a dry run, for a folder that would not load, or over another skill', async () => {
  const before = read();
  expect((await importTool({ description: 'Second.' }, { dryRun: true })).status).toBe('updated');
  expect((await importTool({ timeout: 'never' })).status).toBe('skipped');
  expect((await importTool({ description: 'Second.' }, { source: 'other' })).status).toBe('refused');
  writeFiles(out, { 'tool/.import.json': null });
  expect((await importTool({ description: 'Second.' }, { force: true })).status).toBe('refused');
  expect(read()).toBe(before);
});

test('a skill that has left its source is reported and kept', async () => {
  expect(await writeFolders([], { out, source: 'test' })).toMatchObject([{ id: 'tool', status: 'removed' }]);
  expect(await writeFolders([], { out, source: 'test', omitted: ['tool'] })).toEqual([]);
  expect(await writeFolders([], { out, source: 'other' })).toEqual([]);
  expect(existsSync(path('skill.yaml'))).toBe(true);
});

test('ids are valid, distinct and not ignored by the catalog', () => {
  const ids = assignIds(['a/b', 'a_b', 'A_B', '..', '', 'node_modules', 'x'.repeat(70), '订单', '退款']);
  expect(ids.slice(1, 4)).toEqual(['a_b', expect.stringMatching(/^A_B-/), '__']);
  expect(new Set([...ids, 'node_modules'].map((id) => id.toLowerCase())).size).toBe(ids.length + 1);
  for (const id of ids) expect(id).toMatch(/^[\w-]{1,64}$/);
});

test('the loader reads any text back unchanged, as a key or as a value', () => {
  const pieces = [
    ...'\n\r\t \u00A0\u0085\uFEFF\0#:-"\'|>&*!%{[,?\\é',
    '<<',
    '---',
    '...',
    '{{',
    'a',
    '1.10',
    'null',
    '0x1',
  ];
  const anyText = fc.array(fc.constantFrom(...pieces), { maxLength: 8 }).map((parts) => parts.join(''));
  fc.assert(
    fc.property(anyText, anyText, (key, item) => {
      const value = { description: item, properties: { [key]: [item] }, last: item };
      expect(parseYaml(toYaml(value))).toMatchObject({ value, warnings: [] });
    }),
    { seed: 1, numRuns: 2000 },
  );
});
