import { posix } from 'node:path';
import { init, parse, type Import } from 'es-module-lexer';

const TRIED_ENDINGS = ['', '.ts', '.js', '.mts', '.mjs', '.json', '/index.ts', '/index.js', '/index.mjs'];

/** Node 20 has no `import.meta.main`, so a script that it guards would do nothing and succeed. */
const IS_MAIN = 'Object.is(import.meta.filename, process.argv[1])';

export interface ModuleText {
  isEsm: boolean;
  imports: readonly Import[];
}

export async function scanModule(code: string): Promise<ModuleText> {
  await init();
  try {
    const [imports, , , isEsm] = parse(code);
    return { imports, isEsm };
  } catch {
    // Node will report the syntax error, if the file is ever loaded.
    return { imports: [], isEsm: false };
  }
}

/**
 * Points each relative import at the file that it means, as a bundler would: `./util`, `./util.js` and
 * `./util.ts` all find `util.ts`. `outputs` gives the name that each of the skill's files will have.
 */
export async function resolveImports(
  file: string,
  code: string,
  outputs: ReadonlyMap<string, string>,
): Promise<{ code: string; imported: string[] }> {
  const imported: string[] = [];
  for (const found of (await scanModule(code)).imports.toReversed()) {
    if (found.type === 'import-meta' && /^\.main\b/.test(code.slice(found.end, found.end + 6)))
      code = code.slice(0, found.start) + IS_MAIN + code.slice(found.end + '.main'.length);
    if (!found.specifier || !/^\.\.?(\/|$)/.test(found.specifier)) continue;
    const target = findFile(posix.join(posix.dirname(file), found.specifier), outputs);
    if (target === undefined) continue;
    imported.push(target);
    const path = posix.relative(posix.dirname(file), outputs.get(target)!);
    let replacement = JSON.stringify(`./${path.split('/').map(encodeURIComponent).join('/')}`);
    const isDynamic = found.type === 'dynamic';
    if (target.endsWith('.json') && found.attributesStart === -1)
      replacement += isDynamic ? ', { with: { type: "json" } }' : ' with { type: "json" }';
    // The span of a static import's specifier leaves out its quotes.
    const quote = isDynamic ? 0 : 1;
    code = code.slice(0, found.start - quote) + replacement + code.slice(found.end + quote);
  }
  return { code, imported };
}

function findFile(path: string, files: ReadonlyMap<string, string>): string | undefined {
  const candidates = [...TRIED_ENDINGS.map((ending) => path + ending), path.replace(/\.([cm]?)js$/, '.$1ts')];
  return candidates.map((candidate) => posix.normalize(candidate)).find((candidate) => files.has(candidate));
}
