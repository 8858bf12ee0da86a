import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { serve } from './serve.ts';

const SPLIT_ONCE = `import json, sys
from split import run
print(json.dumps(run(**json.loads(sys.argv[1])["input"])))`;

const pathOf = (file: string): string => fileURLToPath(new URL(file, import.meta.url));
// Given a Python interpreter, it runs the Python handler instead.
const [python] = process.argv.slice(2);
const [command, args] = python ? [python, ['-B', '-c', SPLIT_ONCE]] : [process.execPath, [pathOf('once.js')]];
const options = { env: {}, cwd: pathOf('../../bench/handlers') };
await serve(async (work) => {
  const { stdout } = await promisify(execFile)(command, [...args, JSON.stringify(work)], options);
  return JSON.parse(stdout) as unknown;
});
