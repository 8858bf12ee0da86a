import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Lexer } from 'yaml';
import { expect, onTestFinished, test, vi } from 'vitest';
import { YamlCache } from '../../src/catalog/yaml-cache.ts';
import { tempFolder } from '../support/files.ts';
import { guide, open, versioned } from './open.ts';

/** Returns a function that lists the texts parsed since its last call. */
function spyOnParser() {
  const lex = vi.spyOn(Lexer.prototype, 'lex');
  onTestFinished(() => lex.mockRestore());
  return () => lex.mock.calls.splice(0).map(([text]) => text);
}

test('a restart parses only the YAML that changed, and reports the same problems', async () => {
  const parsed = spyOnParser();
  const first = await open({ ...versioned('a', '1.10'), ...versioned('b', '1'), ...guide('Loud') });
  expect(parsed()).toHaveLength(3);
  expect(first.problems()).toEqual([expect.stringMatching(/^Loud\/SKILL.md:2 /)]);
  const second = await open(versioned('b', '2'), { top: first.top });
  expect(parsed()).toEqual([expect.stringContaining('version: 2')]);
  expect(second.refs()).toEqual(['Loud@0.0.0', 'a@1.10.0', 'b@2.0.0']);
  expect(second.problems()).toEqual(first.problems());
  await open({}, { top: first.top });
  expect(parsed()).toEqual([]);
});

test('a cached file keeps its exact numbers, spellings and lines', async () => {
  const dataDir = tempFolder();
  const text = 'big: 12345678901234567890\nfloat: 1e20\nnested:\n  code: 007\n';
  const first = await YamlCache.open(dataDir);
  first.parse(text);
  await first.save();
  const parsed = spyOnParser();
  const document = (await YamlCache.open(dataDir)).parse(text);
  expect(document.value).toEqual({ big: 12345678901234567890n, float: 1e20, nested: { code: 7 } });
  expect([document.spellingOf(['nested', 'code']), document.lineOf(['nested'])]).toEqual(['007', 3]);
  expect(parsed()).toEqual([]);
  expect(document.lineOf(['nested', 'code'])).toBe(4);
});

test.each<[string, (content: string) => string]>([
  ['truncated', (content) => content.slice(0, -5)],
  ['altered', (content) => content.replace('Right.', 'Wrong.')],
])('a cache file that is %s is ignored', async (_damage, damage) => {
  const { top } = await open({ 'a/skill.yaml': 'description: Right.' });
  const file = join(top, 'data/cache/yaml.bin');
  writeFileSync(file, damage(readFileSync(file, 'latin1')), 'latin1');
  const parsed = spyOnParser();
  expect((await open({}, { top })).skill('a').description).toBe('Right.');
  expect(parsed()).toHaveLength(1);
});

test('a large catalog, which another thread parses, loads with its problems and fills the cache', async () => {
  const many = Array.from({ length: 500 }, (_, at) => versioned(`s${at}`, '1.10'));
  const files = Object.assign({}, ...many, { 's7/skill.yaml': 'id: s7\ntags: [' });
  const first = await open(files, { watch: true });
  expect([first.refs().length, first.skill('s499').version]).toEqual([499, '1.10.0']);
  expect(first.problems()).toEqual([expect.stringMatching(/^s7\/skill.yaml:2 not valid YAML/)]);
  expect(statSync(join(first.top, 'data/cache/yaml.bin')).size).toBeGreaterThan(499 * 100);
});
