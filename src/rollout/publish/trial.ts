import compare from 'semver/functions/compare.js';
import { lint, type Finding } from '../../quality/lint.ts';
import { runCases, type CaseResult, type TestRun } from '../../quality/test.ts';
import type { Skill } from '../../skill/definition.ts';
import type { Draft } from '../draft.ts';
import { inArchive, refuseErrors } from './refusal.ts';
import type { Upload } from './upload.ts';

export interface TrialParts extends Pick<TestRun, 'invoke' | 'router' | 'modelConfigured'> {
  confined: boolean;
  env: NodeJS.ProcessEnv;
  /** Installs a skill's declared dependencies, or throws a `Failure`. */
  install: (skill: Skill) => Promise<unknown>;
}

export interface Trial {
  warnings: Finding[];
  cases: CaseResult[];
}

/** Lints, installs and tests an upload that has been entered in `draft`, as if all of it were released. */
export async function holdTrial(
  parts: TrialParts,
  draft: Draft,
  { folder, skills: uploaded }: Upload,
): Promise<Trial> {
  for (const { id, version } of uploaded.toSorted((a, b) => compare(a.version, b.version))) {
    draft.amend(id, version, { standing: 'released' });
    draft.ledger.releases.set(id, { stable: version, previous: [] });
  }
  const { view: catalog } = draft.preview();
  const linked = uploaded.map((skill) => catalog.link(skill));
  const skills = linked.flatMap(({ skill }) => skill ?? []);
  const findings = await lint({
    skills,
    catalog,
    problems: linked.flatMap(({ problems }) => problems),
    env: parts.env,
  });
  refuseErrors(findings, folder, 'lint found errors');

  for (const skill of skills) await parts.install(skill);
  const unsafe = skills.filter((skill) => !parts.confined && catalog.hasEffects(skill));
  const safe = skills.filter((skill) => !unsafe.includes(skill));
  const cases = [
    ...(await runCases({ ...parts, skills: safe, catalog, effects: false })),
    ...unsafe.map(skippedUnconfined),
  ];
  const failures = cases
    .filter(({ status }) => status === 'failed')
    .map(({ file, line, name, message }) => ({
      severity: 'error' as const,
      file,
      line,
      message: `${name}: ${message}`,
      fix: 'the case passes',
    }));
  refuseErrors(failures, folder, 'its own cases fail');
  return {
    warnings: findings.map((finding) => inArchive(finding, folder)),
    cases: cases.map((result) => inArchive(result, folder)),
  };
}

function skippedUnconfined({ id, version, source }: Skill): CaseResult {
  const message = 'It has effects, and with --sandbox off they cannot be turned off.';
  return {
    skill: id,
    version,
    name: 'cases',
    file: source.folder,
    status: 'skipped',
    message,
    duration_ms: 0,
  };
}
