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
import {
  brokenExamples,
  caseCoverage,
  type Check,
  findability,
  interfaceFlaws,
  overlapIn,
  type RuleName,
  RULES,
  unknownSkills,
} from './rules.ts';

export interface Finding extends Problem {
  rule: RuleName;
  line: number;
  /** What to do about it. */
  fix: string;
}

export interface LintRun {
  skills: readonly Skill[];
  /** The skills around them: rivals, sub-skills and earlier versions. */
  catalog: CatalogView;
  /** What the loader had to say, also of skills that did not load. */
  problems?: readonly Problem[];
  /** Where Python is looked for. Default: this process's. */
  env?: NodeJS.ProcessEnv;
}

/** Holds skills to the checklist, without running any of their code. */
export async function lint({
  skills,
  catalog,
  problems = [],
  env = process.env,
}: LintRun): Promise<Finding[]> {
  const checks: Check[] = [
    brokenCode(env),
    unknownSkills,
    brokenExamples,
    findability,
    interfaceFlaws,
    caseCoverage,
    await overlapIn(catalog),
    breakingChanges,
  ];
  const findings = [...problems, ...skills.flatMap(({ warnings }) => warnings)].map((problem) =>
    asFinding(problem, problem.severity === 'error' ? 'does-not-load' : 'load-warning'),
  );
  for (const skill of skills) findings.push(...(await lintSkill(skill, catalog, checks)));
  const distinct = new Map(findings.map((found) => [`${found.file}:${found.line}:${found.message}`, found]));
  return [...distinct.values()].sort((a, b) => a.file.localeCompare(b.file) || a.line - b.line);
}

async function lintSkill(skill: Skill, catalog: CatalogView, checks: Check[]): Promise<Finding[]> {
  const owner = { skill: skill.id, version: skill.version };
  const [{ cases, problems }, lineOf] = await Promise.all([readCases(skill), manifestLines(skill)]);
  const findings = problems.map((problem) =>
    asFinding({ ...problem, ...owner }, problem.severity === 'error' ? 'unreadable-case' : 'load-warning'),
  );
  const manifest = join(skill.source.folder, skill.source.manifest);
  for (const check of checks)
    for await (const { rule, at, message, fix = RULES[rule].fix } of check({ skill, cases, catalog })) {
      const { file, line = 1 } = 'file' in at ? at : { file: manifest, line: lineOf(at) };
      findings.push({ rule, severity: RULES[rule].severity, ...owner, file, line, message, fix });
    }
  return findings;
}

function asFinding(problem: Problem, rule: RuleName): Finding {
  return { rule, ...problem, line: problem.line ?? 1, fix: RULES[rule].fix };
}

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
  const options = { env, timeout: CHECK_LIMITS.parseTimeoutMs };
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
