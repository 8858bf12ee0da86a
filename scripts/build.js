import { cpSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

// Every start loads these, and finding their hundreds of files took a third of it. The rest load when needed.
// Import them statically: `await import()` of a bundled CommonJS package has no named exports.
// If a bundled package needs one of our other dependencies, list that too: it may need another version of it.
const BUNDLED = [
  '@fastify/busboy',
  '@fastify/swagger',
  '@fastify/swagger-ui',
  '@opentelemetry/api',
  '@sinclair/typebox',
  'ajv',
  'ajv-formats',
  'bytes',
  'commander',
  'content-disposition',
  'cookie',
  'fastest-levenshtein',
  'fastify',
  'ipaddr.js',
  'jsonc-parser',
  'kysely',
  'lru-cache',
  'mime',
  'ms',
  'p-limit',
  'pino',
  'prom-client',
  'semver',
  'yaml',
];
const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const external = Object.keys(dependencies).filter((name) => !BUNDLED.includes(name));
const common = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  format: 'esm',
  outdir: 'dist',
  // The Node build of `yaml` reads process.env for every token, and prints to stdout if LOG_STREAM is set.
  alias: { yaml: './node_modules/yaml/browser/index.js' },
};

rmSync('dist', { recursive: true, force: true });
await build({
  ...common,
  entryPoints: { cli: 'src/cli/main.ts' },
  splitting: true,
  external,
  mainFields: ['module', 'main'],
  // CommonJS packages ask for Node's own modules with `require`.
  banner: {
    js: "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);",
  },
});

// `name.entry.ts` runs as a process or thread of its own, from the same place under dist/ as `name.js`.
const entryPoints = readdirSync('src', { recursive: true })
  .filter((file) => file.endsWith('.entry.ts'))
  .map((file) => ({ in: `src/${file}`, out: file.slice(0, -'.entry.ts'.length) }));
const isWorker = ({ out }) => out === 'guest/node/worker';
const isGuest = ({ out }) => out.startsWith('guest/');
await build({ ...common, entryPoints: entryPoints.filter((entry) => !isGuest(entry)), external });
// A worker cannot read node_modules, so the packages that its code uses are bundled.
await build({ ...common, entryPoints: entryPoints.filter((entry) => isGuest(entry) && !isWorker(entry)) });
// As CommonJS, the worker can run code before Node's own modules are loaded. See v8-flags.ts.
await build({
  ...common,
  entryPoints: entryPoints.filter(isWorker),
  format: 'cjs',
  outExtension: { '.js': '.cjs' },
});

await build({
  entryPoints: ['main.tsx', 'styles.css', 'index.html', 'icon.svg'].map((file) => `src/console/${file}`),
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
  outdir: 'dist/console',
  footer: {
    js: ['preact', 'uplot']
      .map((name) => `/* ${name}\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8')}*/`)
      .join('\n'),
  },
});

cpSync('src/guest/python', 'dist/guest/python', {
  recursive: true,
  filter: (file) => !file.endsWith('__pycache__'),
});
