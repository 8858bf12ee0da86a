import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { TransformFailure } from 'esbuild';
import type { CatalogView } from '../catalog/view.ts';
import type { Problem } from '../core/errors.ts';
import { readCases } from '../skill/cases.ts';
import { manifestLines } from '../skill/declaration.ts';
import type { Skill, SourceFile } from '../skill/skill.ts';
import { breakingChanges } from './breaking-changes.ts';
import { CHECK_LIMITS } from './limits.ts';
import { type Check, type RuleName, RULES, definitionChecks } from './rules.ts';

export interface Finding extends Problem {
  rule: RuleName;
  line: number;
  /** How to fix it. */
  fix: string;
}

interface LintOptions {
  skills: readonly Skill[];
  /** Used to find overlapping skills, sub-skills and earlier versions. */
  catalog: CatalogView;
  /** Load problems, including those of skills that failed to load. */
  problems?: readonly Problem[];
  /** The environment in which to find Python. Default: this process's. */
  env?: NodeJS.ProcessEnv;
}

/** Checks skills against the lint rules, without running their code. */
export async function lint({
  skills,
  catalog,
  problems = [],
  env = process.env,
}: LintOptions): Promise<Finding[]> {
  const checks = [syntaxCheck(env), ...(await definitionChecks(catalog)), breakingChanges];
  const findings = [...problems, ...skills.flatMap(({ warnings }) => warnings)].map((problem) =>
    toFinding(problem, problem.severity === 'error' ? 'does-not-load' : 'load-warning'),
  );
  for (const skill of skills) findings.push(...(await lintSkill(skill, catalog, checks)));
  const distinct = new Map(findings.map((found) => [`${found.file}:${found.line}:${found.message}`, found]));
  return [...distinct.values()].sort((a, b) => a.file.localeCompare(b.file) || a.line - b.line);
}

async function lintSkill(skill: Skill, catalog: CatalogView, checks: Check[]): Promise<Finding[]> {
  const identity = { skill: skill.id, version: skill.version };
  const [{ cases, problems }, lineOf] = await Promise.all([readCases(skill), manifestLines(skill)]);
  const findings = problems.map((problem) =>
    toFinding({ ...problem, ...identity }, problem.severity === 'error' ? 'unreadable-case' : 'load-warning'),
  );
  const manifest = join(skill.source.folder, skill.source.manifest);
  for (const check of checks)
    for await (const { rule, at, message, fix = RULES[rule].fix } of check({ skill, cases, catalog })) {
      const { file, line = 1 } = 'file' in at ? at : { file: manifest, line: lineOf(at) };
      findings.push({ rule, severity: RULES[rule].severity, ...identity, file, line, message, fix });
    }
  return findings;
}

function toFinding(problem: Problem, rule: RuleName): Finding {
  return { rule, ...problem, line: problem.line ?? 1, fix: RULES[rule].fix };
}

interface CodeError {
  line?: number;
  message: string;
}

/** Reports a handler or validator that has a syntax error or lacks its function. The code is parsed, never run. */
function syntaxCheck(env: NodeJS.ProcessEnv): Check {
  return async function* ({ skill: { implementation, validator, source } }) {
    const files: [SourceFile | undefined, string][] = [
      [implementation.entry, 'run'],
      [validator, 'validate'],
    ];
    for (const [code, name] of files) {
      if (!code) continue;
      const file = join(await source.snapshot(), code.path);
      const error = await (code.language === 'python'
        ? checkPythonFile(file, name, env)
        : checkNodeFile(file, name));
      if (error)
        yield {
          rule: 'broken-code',
          at: { file: join(source.folder, code.path), line: error.line },
          message: error.message,
        };
    }
  };
}

async function checkNodeFile(file: string, name: string): Promise<CodeError | undefined> {
  const { transform } = await import('esbuild');
  try {
    const { code } = await transform(await readFile(file), {
      loader: file.endsWith('.ts') ? 'ts' : 'js',
      format: 'esm',
    });
    // esbuild moves a module's exports into one final list, and turns CommonJS exports into the default export.
    const exported = /^export \{[^}]*\}/m.exec(code)?.[0] ?? '';
    const mayExportName =
      /^export (?:\*|default)|\bdefault\b,?\n/m.test(code) || new RegExp(`\\b${name}\\b`).test(exported);
    return mayExportName ? undefined : { message: `The file does not export a function named ${name}.` };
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

async function checkPythonFile(
  file: string,
  name: string,
  env: NodeJS.ProcessEnv,
): Promise<CodeError | undefined> {
  const options = { env, timeout: CHECK_LIMITS.parseTimeoutMs };
  try {
    const { stdout } = await promisify(execFile)(
      env.SKILLHOST_PYTHON ?? 'python3',
      ['-I', '-c', PYTHON_CHECK, file, name],
      options,
    );
    return stdout ? (JSON.parse(stdout) as CodeError) : undefined;
  } catch {
    // A missing Python is not a problem of the skill. `skillhost doctor` reports it.
    return undefined;
  }
}
