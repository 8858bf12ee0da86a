import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { flagOf, SETTINGS } from '../../src/app/settings.ts';
import { ERRORS } from '../../src/core/errors.ts';
import { packageRoot } from '../../src/core/files.ts';
import { runCli } from '../support/cli.ts';
import { startService } from '../support/service.ts';

const read = (page: string) => readFileSync(join(packageRoot, page), 'utf8');
const manual = readdirSync(join(packageRoot, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);
const found = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map((match) => match[1]);

test('the table of errors is the catalogue', () => {
  const rows = Object.entries(ERRORS).map(
    ([code, { status, action, meaning }]) => `| \`${code}\` | ${status} | \`${action}\` | ${meaning} |`,
  );
  expect(found(read('docs/http.md'), /^(\| `[A-Z_]+` \| \d+ .*)$/gm)).toEqual(rows);
});

test('each setting, command and metric is documented', async () => {
  const s = await startService();
  onTestFinished(() => s.close());
  const metrics = found((await s.http.get('/metrics')).text, /^# TYPE skillhost_(\w+)/gm);
  const commands = found((await runCli(['--help'])).stdout, /^ {2}(?!help)([a-z]+)/gm);
  expect(Math.min(metrics.length, commands.length)).toBeGreaterThan(10);
  for (const name of [...Object.keys(SETTINGS).map(flagOf), ...metrics])
    expect(read('docs/operating.md')).toContain(`\`${name}\``);
  for (const name of commands) expect(read('docs/cli.md')).toContain(`\`${name}`);
});

const anchorsOf = (page: string) =>
  found(read(page), /^#+ (.*)$/gm).map((title) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each(['README.md', 'CHANGELOG.md', ...manual])('the links and source paths of %s exist', (page) => {
  const text = read(page).replace(/^```.*?^```/gms, '');
  const links = found(text, /\]\((?!https?:|#)([^)#]+)/g).map((link) => join(dirname(page), link));
  for (const [link, file, anchor] of text.matchAll(/\]\(([\w./-]+\.md)?#([^)]+)\)/g))
    expect(anchorsOf(file ? join(dirname(page), file) : page), link).toContain(anchor);
  const paths = found(text, /`((?:src|bench|test)\/[\w./-]+)`/g);
  expect([...links, ...paths].filter((path) => !existsSync(join(packageRoot, path)))).toEqual([]);
});

test('the README leads to every page', () => {
  expect(manual.filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
});
