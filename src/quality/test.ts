import { Failure } from '../core/errors.ts';
import type { Problem } from '../core/problem.ts';
import type { Router } from '../routing/router.ts';
import { readCases, type Case } from '../skill/cases.ts';
import type { Skill } from '../skill/definition.ts';
import { checkCall, type CallSetting } from './cases/call.ts';
import { checkRouting, offeredWith } from './cases/request.ts';
import { checkSelection, type SelectionVerdict, type Selector } from './cases/selection.ts';
import { failed, PASSED, skipped, type Verdict } from './cases/verdict.ts';

export interface CaseResult extends SelectionVerdict {
  skill: string;
  version?: string;
  name: string;
  file: string;
  line?: number;
  duration_ms: number;
}

export interface TestRun extends CallSetting {
  skills: readonly Skill[];
  router: Router;
  /** What went wrong in loading. Each error fails the run, because that skill's cases cannot be run. */
  problems?: readonly Problem[];
  /** Also asks a model to choose, for each case with a `request`. */
  selection?: Selector;
  /** Told of each result as it comes, with the number of the skill that it belongs to. */
  onResult?: (result: CaseResult, skillNumber: number) => void;
}

/** Runs the skills' own cases, one at a time and in order, since a case may count on an earlier one's effects. */
export async function runCases(run: TestRun): Promise<CaseResult[]> {
  const results: CaseResult[] = [];
  const record = (result: CaseResult, skillNumber: number): void => {
    results.push(result);
    run.onResult?.(result, skillNumber);
  };
  for (const result of failuresOf(run.problems ?? [], 'loads')) record(result, 0);
  for (const [index, skill] of run.skills.entries())
    for await (const result of resultsOf(skill, run)) record(result, index + 1);
  return results;
}

async function* resultsOf(skill: Skill, run: TestRun): AsyncGenerator<CaseResult> {
  const owner = { skill: skill.id, version: skill.version };
  const { cases, problems } = await readCases(skill);
  const unreadable = failuresOf(
    problems.map((problem) => ({ ...problem, ...owner })),
    'its cases can be read',
  );
  yield* unreadable;
  if (cases.length + unreadable.length === 0) {
    const verdict = skipped('There are none in tests/cases.json or examples/.');
    yield { ...owner, name: 'cases', file: skill.source.folder, ...verdict, duration_ms: 0 };
  }
  const offered = offeredWith(skill, run.catalog.skills);
  const { selection, router } = run;
  for (const testCase of cases) {
    const { name, file, line } = testCase;
    yield { ...owner, name, file, line, ...(await timed(checkCase(skill, testCase, offered, run))) };
    if (!selection || testCase.request === undefined || skill.internal) continue;
    const choice = await timed(checkSelection(skill, testCase, { ...selection, offered, router }));
    yield { ...owner, name: `${name} (selection)`, file, line, ...choice };
  }
}

async function checkCase(
  skill: Skill,
  testCase: Case,
  offered: readonly Skill[],
  run: TestRun,
): Promise<Verdict> {
  const { request, input, output, contains, error } = testCase;
  const routing = request === undefined ? PASSED : await checkRouting(skill, request, offered, run.router);
  if (request !== undefined && [input, output, contains, error].every((part) => part === undefined))
    return routing;
  const call = await checkCall(skill, testCase, run);
  if (routing.status === 'passed') return call;
  return call.status === 'failed' ? { ...call, message: `${routing.message}\n${call.message}` } : routing;
}

async function timed(check: Promise<SelectionVerdict>): Promise<SelectionVerdict & { duration_ms: number }> {
  const startedAt = performance.now();
  const verdict = await check.catch((thrown: unknown) => {
    if (thrown instanceof Failure) return failed(`${thrown.code}: ${thrown.message}`);
    throw thrown;
  });
  return { ...verdict, duration_ms: Math.round(performance.now() - startedAt) };
}

function failuresOf(problems: readonly Problem[], name: string): CaseResult[] {
  return problems
    .filter(({ severity }) => severity === 'error')
    .map(({ file, line, message, skill = file, version }) => ({
      skill,
      version,
      name,
      file,
      line,
      ...failed(message),
      duration_ms: 0,
    }));
}
