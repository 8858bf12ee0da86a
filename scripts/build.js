import { cpSync, existsSync, readdirSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

const common = { bundle: true, platform: 'node', target: 'node20', format: 'esm', packages: 'external' };
const entriesIn = (folder) =>
  existsSync(folder) ? readdirSync(folder, { recursive: true }).map((file) => `${folder}/${file}`) : [];

rmSync('dist', { recursive: true, force: true });
if (existsSync('src/cli/main.ts'))
  await build({ ...common, entryPoints: { cli: 'src/cli/main.ts' }, outdir: 'dist', splitting: true });

// `name.entry.ts` runs as a process or thread of its own, from the same place under dist/ as `name.js`.
const entryPoints = entriesIn('src')
  .filter((file) => file.endsWith('.entry.ts'))
  .map((file) => ({ in: file, out: file.slice('src/'.length, -'.entry.ts'.length) }));
await build({ ...common, entryPoints, outdir: 'dist' });

if (existsSync('src/guest/python'))
  cpSync('src/guest/python', 'dist/guest/python', {
    recursive: true,
    filter: (file) => !file.endsWith('__pycache__'),
  });
