import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { createWorkspace } from '../workspaces/support.ts';

/** Each entry is a handler body and its expected result. */
const PYTHON: Record<string, [string, unknown]> = {
  subprocess: [
    `import subprocess
script = "echo b a | awk '{print $2}' > /dev/stdout; touch f && cp -p f g && tar cf t f g && rm g && tar xf t; ls"
return subprocess.run(script, shell=True, check=True, capture_output=True, text=True).stdout.split()`,
    ['a', 'f', 'g', 't'],
  ],
  subprocess_timeout: [
    `import subprocess
try:
    subprocess.run(["sleep", "300"], timeout=0.05)
except subprocess.TimeoutExpired:
    return "stopped"`,
    'stopped',
  ],
  multiprocessing_pool: [
    `import multiprocessing
with multiprocessing.get_context("fork").Pool(2) as pool:
    return pool.map(abs, [-1, -2, -3])`,
    [1, 2, 3],
  ],
  multiprocessing_sharing: [
    `import multiprocessing
fork = multiprocessing.get_context("fork")
queue, count = fork.Queue(), fork.Value("i", 0)
def work():
    with count.get_lock():
        count.value += 1
    queue.put("done")
child = fork.Process(target=work)
child.start()
answer = queue.get()
child.join()
return [answer, count.value]`,
    ['done', 1],
  ],
  process_pool_executor: [
    `import concurrent.futures, multiprocessing
with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
    return list(pool.map(abs, [-4, -5]))`,
    [4, 5],
  ],
  asyncio: [
    `import asyncio
async def main():
    child = await asyncio.create_subprocess_exec("echo", "hi", stdout=asyncio.subprocess.PIPE)
    return [(await child.communicate())[0].decode(), await asyncio.to_thread(abs, -1)]
return asyncio.run(main())`,
    ['hi\n', 1],
  ],
  files: [
    `import pathlib, shutil, tempfile
with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as scratch:
    scratch.write(b"x")
    source = pathlib.Path(folder, "source")
    source.touch()
    shutil.copy(source, "copy")
    shutil.copy2(__file__, "code")
    shutil.copytree(folder, "tree")
    shutil.move("copy", "tree")
return sorted(path.name for path in pathlib.Path("tree").iterdir())`,
    ['copy', 'source'],
  ],
  sqlite: [
    `import sqlite3
database = sqlite3.connect("data.db")
database.executescript("pragma journal_mode=wal; create table t(n); insert into t values (7)")
return database.execute("select n from t").fetchone()[0]`,
    7,
  ],
  system_info: [
    `import mimetypes, os, platform, uuid
return [os.cpu_count() > 0, mimetypes.guess_type("a.json")[0], platform.system(), len(uuid.uuid4().hex)]`,
    [true, 'application/json', 'Linux', 32],
  ],
};

const NODE: Record<string, [string, unknown]> = {
  children: [
    `const { execFileSync, execSync } = await import('node:child_process');
     return execSync('echo a | tr a b') + execFileSync('node', ['-p', '6 * 7']);`,
    'b\n42\n',
  ],
  threads: [
    `const { Worker } = await import('node:worker_threads');
     const worker = new Worker('require("node:worker_threads").parentPort.postMessage(7)', { eval: true });
     return new Promise((resolve) => worker.once('message', resolve));`,
    7,
  ],
  copying: [
    `const fs = await import('node:fs/promises');
     const folder = await fs.mkdtemp((await import('node:os')).tmpdir() + '/t');
     await fs.writeFile(folder + '/a', 'text');
     await fs.cp(folder, 'copy', { recursive: true, preserveTimestamps: true });
     return fs.readFile('copy/a', 'utf8');`,
    'text',
  ],
  time_zones: [`return new Date(0).toLocaleTimeString('en-GB', { timeZone: 'Asia/Tokyo' });`, '09:00:00'],
  memory_use: [`return process.memoryUsage().rss > 0;`, true],
};

describe.skipIf(!inject('canConfine'))('common operations work with no grants', () => {
  let s: TestService;
  beforeAll(async () => {
    const skills = Object.assign(
      {},
      ...Object.entries(PYTHON).map(([id, [body]]) =>
        codeSkill(id, `def run():\n${body.replace(/^/gm, '    ')}\n`, 'timeout: 50s'),
      ),
      ...Object.entries(NODE).map(([id, [body]]) =>
        codeSkill(id, `export async function run() { ${body} }`, 'timeout: 50s'),
      ),
    );
    s = await startService({ skills, settings: { workspaces: true } });
  });
  afterAll(() => s.close());

  test.each(Object.entries({ ...PYTHON, ...NODE }))('%s', async (id, [, expected]) => {
    const { data, error } = await s.invoke(id);
    expect(error ?? data).toEqual(expected);
  });

  // A child process, such as a `js` run, cannot read its own folder in /proc.
  const forChildren = Object.entries({ ...PYTHON, ...NODE }).filter(([id]) => id !== 'memory_use');
  test.each(forChildren)('%s, in a workspace', async (id, [body, expected]) => {
    const python = `import json, os\n__file__ = os.__file__\ndef run():\n${body.replace(/^/gm, '    ')}\nprint(json.dumps(run()))`;
    const js = `console.log(JSON.stringify(await (async () => { ${body} })()));`;
    const workspace = await createWorkspace(s);
    const output = await (id in PYTHON ? workspace.output('python', python) : workspace.output('js', js));
    expect(JSON.parse(output)).toEqual(expected);
  });
});
