import { join } from 'node:path';
import type { Problem } from '../core/problem.ts';
import type { CatalogView } from '../registry/view.ts';
import { readCases } from '../skill/cases.ts';
import type { Skill } from '../skill/definition.ts';
import { manifestLines } from '../skill/manifest/lines.ts';
import { breakingChanges } from './rules/breaking.ts';
import { caseCoverage } from './rules/cases.ts';
import { brokenCode } from './rules/code.ts';
import { brokenExamples } from './rules/examples.ts';
import { findability } from './rules/findability.ts';
import { interfaceFlaws } from './rules/interface.ts';
import { overlapIn } from './rules/overlap.ts';
import { RULES, type Check, type RuleName } from './rules/rule.ts';
import { unknownSkills } from './rules/unknown-skills.ts';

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
