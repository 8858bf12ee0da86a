import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { serve } from './serve.ts';

const once = fileURLToPath(new URL('once.js', import.meta.url));
await serve(async (work) => {
  const { stdout } = await promisify(execFile)(process.execPath, [once, JSON.stringify(work)], { env: {} });
  return JSON.parse(stdout) as unknown;
});
