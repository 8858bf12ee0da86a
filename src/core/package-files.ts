import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const require = createRequire(import.meta.url);

/** The installed package's folder, whether this code runs from src/ or from the bundle. */
export const packageRoot: string = dirname(require.resolve('skillhost/package.json'));

export const packageVersion: string = (require('skillhost/package.json') as { version: string }).version;

export function builtFile(path: string): string {
  return join(packageRoot, 'dist', path);
}
