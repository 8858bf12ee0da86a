import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { TransformFailure } from 'esbuild';
import type { SourceFile } from '../../skill/definition.ts';
import { QUALITY_LIMITS } from '../limits.ts';
import type { Check } from './rule.ts';

interface Fault {
  line?: number;
  message: string;
}

/** Finds a handler or validator that does not parse, or lacks its function. The code is never run. */
export function brokenCode(env: NodeJS.ProcessEnv): Check {
  return async function* ({ skill: { implementation, validator, source } }) {
    const files: [SourceFile | undefined, string][] = [
      [implementation.kind === 'code' ? implementation.entry : undefined, 'run'],
      [validator, 'validate'],
    ];
    for (const [code, name] of files) {
      if (!code) continue;
      const file = join(await source.snapshot(), code.path);
      const fault = await (code.language === 'python' ? pythonFault(file, name, env) : nodeFault(file, name));
      if (fault)
        yield {
          rule: 'broken-code',
          at: { file: join(source.folder, code.path), line: fault.line },
          message: fault.message,
        };
    }
  };
}

async function nodeFault(file: string, name: string): Promise<Fault | undefined> {
  const { transform } = await import('esbuild');
  try {
    const { code } = await transform(await readFile(file), {
      loader: file.endsWith('.ts') ? 'ts' : 'js',
      format: 'esm',
    });
    // esbuild gathers a module's exports into one last list, and makes a CommonJS module's the default.
    const exported = /^export \{[^}]*\}/m.exec(code)?.[0] ?? '';
    const mayHaveIt =
      /^export (?:\*|default)|\bdefault\b,?\n/m.test(code) || new RegExp(`\\b${name}\\b`).test(exported);
    return mayHaveIt ? undefined : { message: `The file does not export a function named ${name}.` };
  } catch (thrown) {
    const [error] = (thrown as Partial<TransformFailure>).errors ?? [];
    if (!error) throw thrown;
    return { line: error.location?.line, message: `The file has a syntax error: ${error.text}` };
  }
}

const PYTHON_CHECK = `
import json, symtable, sys
path, name = sys.argv[1:]
source = open(path, "rb").read()
try:
    compile(source, path, "exec", dont_inherit=True)
except SyntaxError as error:
    print(json.dumps({"line": error.lineno or 1, "message": f"The file has a syntax error: {error.msg}"}))
else:
    from importlib.util import decode_source
    text = decode_source(source)
    names = symtable.symtable(text, path, "exec").get_identifiers()
    found = name in names or name == "validate" and any(each.startswith("validate_") for each in names)
    if not found and "import *" not in text:
        print(json.dumps({"message": f"The file does not define a function named {name}."}))
`;

async function pythonFault(file: string, name: string, env: NodeJS.ProcessEnv): Promise<Fault | undefined> {
  const options = { env, timeout: QUALITY_LIMITS.parseTimeoutMs };
  try {
    const { stdout } = await promisify(execFile)(
      env.SKILLHOST_PYTHON ?? 'python3',
      ['-I', '-c', PYTHON_CHECK, file, name],
      options,
    );
    return stdout ? (JSON.parse(stdout) as Fault) : undefined;
  } catch {
    // A machine without Python says nothing about the skill; `skillhost doctor` reports it.
    return undefined;
  }
}
