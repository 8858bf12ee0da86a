import { hash } from 'node:crypto';
import { posix } from 'node:path';
import { readSignatures } from '../checks/signatures.ts';
import { Failure } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import type { Signature } from '../guest/protocol.ts';
import { collectSources, type Files, SOURCE_FILE } from './sources.ts';
import { type CodeOptions, type ImportServices, permissionsOf, withTrialSkill } from './trial.ts';
import {
  assignIds,
  type GeneratedFolder,
  type ImportResult,
  writeFolders,
  type WriteOptions,
} from './write.ts';

export type FunctionsImportOptions = CodeOptions & Pick<WriteOptions, 'out' | 'force' | 'dryRun'>;

/** Writes a skill for each function or tool in a file. The code goes into one folder, which they all include. */
export async function importFunctions(
  file: string,
  options: FunctionsImportOptions,
  services: ImportServices,
): Promise<ImportResult[]> {
  if (!SOURCE_FILE.test(file))
    throw new Failure('INVALID_PARAMS', 'The file must be Python, TypeScript or JavaScript.');
  const isPython = file.endsWith('.py');
  const { entry, code, declarations } = await collectSources(file, options.copy);
  const stem = posix.parse(entry).name;
  // A folder whose name begins with `__` would be a Python package's private name.
  const shared = `_${
    stem
      .replace(/\W/g, '_')
      .replace(/^_+|_+$/g, '')
      .slice(0, 60) || 'code'
  }`;
  const module = `${shared}/${entry}`;
  const permissions = permissionsOf(options);
  const included = Object.entries(code).map(([path, content]) => [`${shared}/${path}`, content] as const);
  const trial = {
    manifest: { id: shared, ...(permissions && { permissions }) },
    files: { ...Object.fromEntries(included), ...declarations, [isPython ? 'exec.py' : 'exec.js']: '' },
  };
  const signatures = await withTrialSkill(trial, services, (skill) =>
    readSignatures(services.sandbox, skill, module).catch((thrown: unknown) => {
      throw forImporter(Failure.from(thrown), shared);
    }),
  );

  const [, ...ids] = assignIds([shared, ...signatures.map(({ name }) => name ?? stem)]);
  const folders: GeneratedFolder[] = [];
  const skipped: ImportResult[] = [];
  for (const [index, signature] of signatures.entries()) {
    const id = ids[index]!;
    const { problem, description, input_schema, output_schema } = signature;
    if (problem !== undefined) {
      skipped.push({ id, status: 'skipped', details: [problem] });
      continue;
    }
    const manifest: JsonObject = {
      description: description?.trim() || (signature.name ?? stem).replace(/[_-]+/g, ' '),
      input_schema: input_schema!,
      ...(output_schema && { output_schema }),
      include: [`../${shared}`],
      ...(permissions && { permissions }),
      // A change to the shared code then raises the version of every skill that runs it.
      metadata: { code: digestOf(code) },
    };
    const handler = isPython
      ? pythonHandler(signature, Object.keys(code).length > 1)
      : nodeHandler(module, signature);
    folders.push({ id, manifest, files: { ...handler, ...declarations } });
  }
  if (folders.length === 0) return skipped;

  const all = [{ id: shared, files: code }, ...folders];
  const writing = {
    ...options,
    source: `functions ${posix.basename(entry)}`,
    omitted: skipped.map(({ id }) => id),
  };
  // All or nothing: new code under an old manifest, or the reverse, would fail every call.
  const planned = await writeFolders(all, { ...writing, dryRun: true });
  const refused = planned.filter(({ status }) => status === 'refused');
  if (refused.length > 0) return refused;
  return [...(options.dryRun ? planned : await writeFolders(all, writing)), ...skipped];
}

/** The sandbox's advice is for the author of a skill, and this one does not exist yet. */
function forImporter(failure: Failure, shared: string): Failure {
  const message = failure.message
    .replace(
      / if it is not listed there, and run: .*/,
      ' beside the file, or add a missing file with --copy.',
    )
    .replace(/Add it to permissions\.env\./, 'Grant it with --env.')
    .replace(/(?:FileNotFoundError|ENOENT).*/, '$& (--copy adds a data file)');
  const ownLines = failure.detail?.match(
    new RegExp(`(?<=/${shared}/).*:\\d+:\\d+|(?<=/${shared}/).*", line \\d+`, 'g'),
  );
  const place = ownLines?.at(failure.detail!.startsWith('Traceback') ? -1 : 0)?.replace('", line ', ':');
  return new Failure(failure.code, `The file cannot be imported: ${place ? `${place}: ` : ''}${message}`);
}

/** `hasSiblings`: the module imports other files, which it expects to find beside itself. */
function pythonHandler({ module, path }: Signature, hasSiblings: boolean): Files {
  const { name, folders } = module!;
  if (!hasSiblings && folders.length === 1 && path.length === 1 && /^(?:[a-z_]\w*(?:\.|$))+$/i.test(name))
    return { 'exec.py': `from ${name} import ${path[0]} as run\n` };
  const lines = [
    'import sys',
    'from importlib import import_module',
    'from pathlib import Path',
    '',
    ...folders.map((folder) => `sys.path.append(str(Path(__file__).parent / ${JSON.stringify(folder)}))`),
    `run = import_module(${JSON.stringify(name)}).${path.join('.')}`,
  ];
  return { 'exec.py': `${lines.join('\n')}\n` };
}

function nodeHandler(module: string, { path }: Signature): Files {
  const access = path.map((key) => (/^[a-z_$][\w$]*$/i.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`));
  const code = `import * as source from ${JSON.stringify(`../${module}`)};\n\nexport default source${access.join('')};\n`;
  return { [module.endsWith('ts') ? 'exec.ts' : 'exec.mjs']: code };
}

function digestOf(code: Files): string {
  const texts = Object.entries(code).map(([path, content]) => [
    path,
    content.toString().replaceAll('\r\n', '\n'),
  ]);
  return `sha256:${hash('sha256', JSON.stringify(texts)).slice(0, 12)}`;
}
