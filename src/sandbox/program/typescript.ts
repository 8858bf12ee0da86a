import type { TransformFailure, TransformOptions } from 'esbuild';
import { Failure } from '../../core/errors.ts';
import { scanModule } from './imports.ts';

/** TypeScript is often written for CommonJS, with `import` lines beside these names. */
const COMMONJS_NAMES: TransformOptions = {
  define: { __dirname: 'import.meta.dirname', __filename: 'import.meta.filename', require: '__skillRequire' },
  banner: 'const __skillRequire = process.getBuiltinModule("module").createRequire(import.meta.url);',
};

const IDLE_MS = 30_000;
let idleTimer: NodeJS.Timeout | undefined;

/** One file's JavaScript, or why it has none. esbuild sees only this text, so it reads nothing for a skill. */
export async function transformTypeScript(file: string, source: string): Promise<string | Failure> {
  const { transform, stop } = await import('esbuild');
  // Its helper process would otherwise stay for as long as the service.
  clearTimeout(idleTimer);
  idleTimer = setTimeout(() => void stop(), IDLE_MS).unref();
  const options: TransformOptions = { loader: 'ts', target: 'node20', sourcefile: file };
  try {
    if (file.endsWith('.cts')) return (await transform(source, { ...options, format: 'cjs' })).code;
    const { code } = await transform(source, options);
    if (!/\b(__dirname|__filename|require)\b/.test(code) || !(await scanModule(code)).isEsm) return code;
    return (await transform(source, { ...options, ...COMMONJS_NAMES })).code;
  } catch (error) {
    const first = (error as Partial<TransformFailure>).errors?.[0];
    if (!first) throw error;
    return new Failure('EXEC_FAILED', `${file}:${first.location?.line ?? 1}: ${first.text}`);
  }
}
