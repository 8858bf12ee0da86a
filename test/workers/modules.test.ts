import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { tempFolder, writeFiles, type Files } from '../support/files.ts';
import { openHarness, type Harness } from './harness.ts';

let h: Harness;
beforeAll(async () => {
  const project = writeFiles(tempFolder(), { 'package.json': '{"type": "module"}' });
  h = await openHarness({ dataDir: join(project, 'my data é') });
});
afterAll(() => h.close());

const load = (files: Files) => h.load({ 'skill.yaml': 'id: m\ndescription: Modules.', ...files });

test.each<[string, Files]>([
  ['ESM in .js', { 'exec.js': 'const n = await 42; export async function run() { return n; }' }],
  [
    'CommonJS under a "type": "module"',
    { 'exec.js': 'module.exports = { run: () => require("./n") };', 'n.js': 'module.exports = 42;' },
  ],
  [
    'CommonJS with its own wrong "type"',
    { 'exec.js': 'exports.run = () => 42;', 'package.json': '\ufeff{"type":"module"}' },
  ],
  [
    'a CommonJS object whose method uses `this`',
    { 'exec.js': 'module.exports = new (class { #n = 42; run() { return this.#n; } })();' },
  ],
  ['a default export', { 'exec.mjs': 'export default () => 42;' }],
  [
    'a BOM and CRLF',
    {
      'exec.ts': '\ufeffimport { n } from "./n";\r\nexport const run = (): number => n;\r\n',
      'n.js': '\ufeffexport const n = 42;\r\n',
    },
  ],
  [
    'JavaScript that imports TypeScript',
    {
      'exec.js': 'import { n } from "./n.ts"; export const run = () => n;',
      'n.ts': 'export const n: number = 42;',
    },
  ],
  [
    'TypeScript written for CommonJS',
    {
      'exec.ts':
        'import fs from "fs"; export const run = () => +fs.readFileSync(__dirname + "/n.txt") + require("./n").n;',
      'n.ts': 'module.exports = { n: 2 as number };',
      'n.txt': '40',
    },
  ],
  [
    'a broken file that nothing imports',
    { 'exec.ts': 'export const run = () => 42;', 'template.ts': 'const {{name}};' },
  ],
  [
    'Python siblings, both ways',
    {
      'exec.py': 'import a\nfrom . import b\nfrom lib.c import n\nasync def run():\n    return a.n + b.n + n',
      'a.py': 'n = 30',
      'b.py': 'n = 10',
      'lib/c.py': 'n = 2',
    },
  ],
  [
    'a decorated Python handler',
    {
      'exec.py':
        'import functools\ndef d(f):\n    @functools.wraps(f)\n    def w(*a, **k): return f(*a, **k)\n    return w\n@d\ndef run(ctx):\n    return 42 if ctx.id else 0',
    },
  ],
])('%s', async (_name, files) => {
  expect(await h.data(await load(files))).toBe(42);
});

test('TypeScript finds its siblings however the import is spelled', async () => {
  const skill = await load({
    'exec.ts': `
      import type { Context } from 'skillhost';
      import { a, type Shape } from './a';
      import { b } from './b.js';
      import { c } from './c d.ts';
      import { d } from './lib';
      import table from './table.json';
      enum Size { Small = 7 }
      export const run = async (_: Shape, ctx: Context) => [a, b, c, d, table.e, (await import('./f')).f, Size.Small, "from './a'"];`,
    'a.ts': 'export const a = 1; export interface Shape {}',
    'b.ts': 'export const b: number = 2;',
    'c d.ts': 'export const c = 3;',
    'lib/index.ts': 'import { a } from "../a"; export const d = a + 3;',
    'table.json': '{"e": 5}',
    'f.ts': 'export const f = 6;',
  });
  expect(await h.data(skill)).toEqual([1, 2, 3, 4, 5, 6, 7, "from './a'"]);
  expect(h.logs).toEqual([]);
});

test.each<[Files, string, RegExp]>([
  [
    { 'exec.ts': 'import { n } from "./n"; export const run = () => n;', 'n.ts': '\nexport const n = ;' },
    'EXEC_FAILED',
    /^n\.ts:2: /,
  ],
  [{ 'exec.js': 'export const other = 1;' }, 'EXEC_FAILED', /must export a function named run/],
  [{ 'exec.py': 'def run(:' }, 'EXEC_FAILED', /SyntaxError.*exec\.py, line 1/],
  [{ 'exec.js': 'import "./gone.js";' }, 'EXEC_FAILED', /'gone\.js' imported from exec\.js/],
  [
    { 'exec.js': 'import "no-such-package";' },
    'UNAVAILABLE',
    /no-such-package .*package\.json.* skillhost deps m$/,
  ],
  [{ 'exec.js': 'exports.run = () => require("no-such-package");' }, 'UNAVAILABLE', /skillhost deps m$/],
  [
    { 'exec.py': 'import no_such_module' },
    'UNAVAILABLE',
    /no_such_module .*requirements\.txt.* skillhost deps m$/,
  ],
])('code that cannot be loaded reports the cause: %j', async (files, code, message) => {
  const { failure } = await h.run(await load(files));
  expect(failure.body).toMatchObject({ code, message: expect.stringMatching(message) });
});

test('transformed code is cached across restarts, until its snapshot is deleted', async () => {
  const dataDir = tempFolder();
  const cached = () => readdirSync(join(dataDir, 'cache/modules'));
  const skill = await load({ 'exec.ts': 'export const run = () => 42;' });
  const first = await openHarness({ dataDir });
  await first.data(skill);
  await first.close();
  await (await openHarness({ dataDir })).close();
  expect(cached()).toHaveLength(1);
  rmSync(await skill.source.snapshot(), { recursive: true });
  await (await openHarness({ dataDir })).close();
  expect(cached()).toEqual([]);
});
