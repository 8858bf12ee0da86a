import { join } from 'node:path';
import type { CatalogView } from '../catalog/view.ts';
import type { Problem } from '../core/errors.ts';
import { readCases } from '../skill/cases.ts';
import { findCodeErrors } from '../skill/code-errors.ts';
import { manifestLines } from '../skill/declaration.ts';
import { originalPath } from '../skill/include.ts';
import type { Skill } from '../skill/skill.ts';
import { breakingChanges } from './breaking-changes.ts';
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
  /** Further checks, such as those that run code. */
  extraChecks?: readonly Check[];
}

/** Checks skills against the lint rules. Only `extraChecks` may run their code. */
export async function lint({
  skills,
  catalog,
  problems = [],
  env = process.env,
  extraChecks = [],
}: LintOptions): Promise<Finding[]> {
  const checks = [
    await syntaxCheck(skills, env),
    ...(await definitionChecks(catalog)),
    breakingChanges,
    ...extraChecks,
  ];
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

/** Reports code that has a syntax error, and a handler or validator that lacks its function. */
async function syntaxCheck(skills: readonly Skill[], env: NodeJS.ProcessEnv): Promise<Check> {
  // An Agent Skill's files may be templates, which are not valid code.
  const errors = await findCodeErrors(
    skills.filter(({ kind, validator }) => !kind.runsScripts || validator),
    env,
  );
  return function* ({ skill }) {
    for (const { path, line, message, isOptional } of errors.get(skill) ?? [])
      if (!isOptional)
        yield { rule: 'broken-code', at: { file: originalPath(skill.source, path), line }, message };
  };
}
