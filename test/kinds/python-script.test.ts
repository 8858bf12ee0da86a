import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { Runtimes } from '../../src/sandbox/dependencies/runtimes.ts';
import { leadingImports } from '../../src/sandbox/program/python-imports.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

/** Each must give the same output and exit code as it does with a new interpreter. */
const SCRIPTS: Record<string, string> = {
  identity: `import os, sys, __main__
print(__name__, os.path.basename(__file__), sys.argv[1:], sys.argv[0] == __file__, vars(__main__) is globals())
print(__package__, __spec__, sys.path[0] == os.path.dirname(__file__), os.environ["PWD"] == os.getcwd())`,
  usage: 'import argparse\nargparse.ArgumentParser().parse_args()',
  exit_code: 'import sys\nprint("buffered", end="")\nsys.exit(259)',
  exit_message: 'raise SystemExit("gave up")',
  exit_at_once: 'import os\nprint("lost")\nos._exit(4)',
  raises: 'def fail():\n    raise ValueError("bad")\nfail()',
  syntax_error: 'def (',
  syntax_warning: 'print(1 is 1)',
  shutdown: `import atexit, threading, time
class Last:
    def __del__(self): print("destructor", WORD)
WORD, last = "ran", Last()
atexit.register(print, "atexit")
threading.Thread(target=lambda: (time.sleep(0.05), print("thread"))).start()`,
  native_output: 'import ctypes\nctypes.CDLL(None).puts(b"from C")',
  rewrapped: 'import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer, "utf-8")\nprint("é")',
  logs: 'import logging\nlogging.basicConfig()\nlogging.warning("careful")',
  input: 'import sys\nprint(input(), sys.stdin.read(), sys.stdin.isatty())',
  shadows: 'import csv\nprint(csv.OWN)',
  variable_first:
    'import asyncio, os\nos.environ["PYTHONTZPATH"] = "/zones"\nimport zoneinfo\nprint(zoneinfo.TZPATH)',
  processes: `import multiprocessing
def double(n): return 2 * n
if __name__ == "__main__":
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool: print(pool.map(double, [1, 2]))`,
};

const FILES = {
  ...Object.fromEntries(Object.entries(SCRIPTS).map(([name, code]) => [`kit/${name}.py`, code])),
  'kit/SKILL.md': '---\nname: kit\ndescription: Scripts.\n---\nRun them.',
  'kit/csv.py': 'OWN = "own csv"',
  'kit/unclosed.py': `import gzip
text, packed = open("a.txt", "w"), gzip.open("b.gz", "wt")
text.write("plain"); packed.write("packed")`,
  'kit/home.py': 'import os\nprint(os.environ["HOME"], end="")',
  'kit/state.py': `import json, os, random, sys
import asyncio
print(json.dumps([hasattr(asyncio, "seen"), "SEEN" in os.environ, id(asyncio), random.random(), os.getppid()]))
asyncio.seen = os.environ["SEEN"] = "yes"`,
  ...codeSkill(
    'fresh',
    'import asyncio, random\nCALLS = []\ndef run():\n    CALLS.append(1)\n    return [len(CALLS), id(asyncio), random.random()]',
    'isolation: fresh',
  ),
  ...codeSkill('own_csv', 'import csv\ndef run():\n    return csv.OWN'),
  'own_csv/csv.py': 'OWN = "own csv"',
  ...codeSkill(
    'own_proc',
    'import asyncio\ndef run():\n    return open("/proc/self/status").read()[:5]',
    'isolation: fresh',
  ),
  ...codeSkill(
    'zoned',
    'import time\ndef run():\n    return time.localtime(0).tm_hour',
    'permissions: {env: [TZ]}',
  ),
};

for (const sandbox of ['on', 'off'] as const)
  describe.skipIf(sandbox === 'on' && !inject('canConfine'))(`with the sandbox ${sandbox}`, () => {
    let s: TestService;
    let python: string;
    const run = (script: string, more = {}) => s.invoke('kit', { script, ...more });
    beforeAll(async () => {
      s = await startService({ skills: FILES, settings: { sandbox }, env: { TZ: 'JST-9' } });
      python = (await new Runtimes({ dataDir: s.dataDir, env: process.env }).python()).executable;
    });
    afterAll(() => s.close());

    test.each(sandbox === 'on' ? Object.keys(SCRIPTS) : ['identity', 'shutdown'])(
      '%s.py behaves as in a new interpreter',
      async (name) => {
        const [args, stdin, cwd] = [['--unknown', 'é'], 'one\ntwo', tempFolder()];
        const folder = join(s.skillsDir, 'kit');
        const env = { PWD: cwd, PYTHONUTF8: '1', PYTHONDONTWRITEBYTECODE: '1' };
        const plain = spawnSync(python, [join(folder, `${name}.py`), ...args], {
          cwd,
          env,
          input: stdin,
          encoding: 'utf8',
        });
        const { data, error } = await run(`${name}.py`, { args, stdin });
        expect(error ?? data).toEqual({
          exit_code: plain.status,
          stdout: plain.stdout,
          stderr: plain.stderr.replaceAll(`${folder}/`, ''),
        });
      },
    );

    test('files that a script did not close are complete', async () => {
      const { files } = await run('unclosed.py');
      const [text, packed] = await Promise.all(
        ['a.txt', 'b.gz'].map(async (name) => {
          const response = await fetch(s.url + files.find(({ path }: any) => path === name).url);
          return Buffer.from(await response.arrayBuffer());
        }),
      );
      expect([String(text), String(gunzipSync(packed!))]).toEqual(['plain', 'packed']);
    });

    // A module has the same address in two processes only if they inherited it.
    describe.skipIf(process.platform !== 'linux')('forks', () => {
      test('each run of a script starts clean from a Python worker that holds its imports', async () => {
        const state = async () => JSON.parse((await run('state.py')).data.stdout);
        const [first, second] = [await state(), await state()];
        expect(second.slice(0, 3)).toEqual([false, false, first[2]]);
        expect(second[3]).not.toBe(first[3]);
        expect(readFileSync(`/proc/${second[4]}/cmdline`, 'utf8')).toContain('template.py');
      });

      test("the server does not follow a link that has replaced a worker's folder", async () => {
        const [root, outside] = [(await run('home.py')).data.stdout, tempFolder()];
        renameSync(root, `${root}-moved`);
        symlinkSync(outside, root);
        const body = { input: { script: 'home.py' }, files: { 'planted.txt': 'text' } };
        expect((await s.request('POST', '/v1/skills/kit/invoke', body)).body.success).toBe(false);
        expect(readdirSync(outside)).toEqual([]);
      });

      test('a fresh call has new module state and random numbers, but inherits its imports', async () => {
        const [first, second] = [(await s.invoke('fresh')).data, (await s.invoke('fresh')).data];
        expect(second.slice(0, 2)).toEqual([1, first[1]]);
        expect(second[2]).not.toBe(first[2]);
      });

      test.each([
        ['own_csv', 'own csv'],
        ['own_proc', 'Name:'],
        ['zoned', 9],
      ])('the handler %s behaves as in a new interpreter', async (id, expected) => {
        const { data, error } = await s.invoke(id);
        expect(error ?? data).toBe(expected);
      });
    });
  });

test.each<[string, string[]]>([
  [
    '\uFEFF#!/usr/bin/env python\r\n"""Text.\r\nimport no\r\n"""\r\nimport a.b as c, d  # note\r\n',
    ['a.b', 'd'],
  ],
  ['from a import (\n  b as x,\n  c,\n)\nfrom d \\\n  import *', ['a b c', 'd']],
  [
    'try:\n    import a\nexcept ImportError:\n    import no\nLIMIT = 3\ndef f(\n  x,\n):\n    import no\nimport b',
    ['a', 'b'],
  ],
  ['import os\nos.environ["X"] = "1"\nimport no', ['os']],
  ['import sys\nsys.path.insert(0, "lib")\nimport no', ['sys']],
  ['import a\nready = a.setup()\nimport no', ['a']],
  ['try:\n    setup()\n    import no\nexcept Exception:\n    pass', []],
  ['import a; a.setup()\nimport no', []],
  ['import inert\nfrom lib import more\nfrom . import inert\nimport c', ['a', 'b', 'c']],
  ['import settings\nimport no', ['os']],
])('the leading imports of %j', async (source, expected) => {
  const files = {
    'main.py': source,
    'inert.py': 'import a\nimport main',
    'lib/more.py': 'import b',
    'settings.py': 'import os\nos.environ.update(X="1")',
  };
  const imports = await leadingImports(writeFiles(tempFolder(), files), Object.keys(files), 'main.py', ['.']);
  expect(imports.map((names) => names.join(' '))).toEqual(expected);
});
