import type { ChatCompletionTool } from 'openai/resources/chat/completions';
import { Failure, type Problem } from '../core/errors.ts';
import type { ModelClient } from '../llm/client.ts';
import { prepareInput } from '../schema/validate.ts';
import type { Router } from '../search/router.ts';
import { readCases, type TestCase } from '../skill/cases.ts';
import type { Skill } from '../skill/skill.ts';
import {
  argumentsOf,
  type CallSetting,
  checkCall,
  type CheckResult,
  failed,
  PASSED,
  skipped,
  unlessSame,
} from './case.ts';
import { exactDifferences } from './json-diff.ts';
import { CHECK_LIMITS } from './limits.ts';

export interface CaseResult extends SelectionResult {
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
  selection?: SelectionOptions;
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
  testCase: TestCase,
  offered: readonly Skill[],
  run: TestRun,
): Promise<CheckResult> {
  const { request, input, output, contains, error } = testCase;
  const routing = request === undefined ? PASSED : await checkRouting(skill, request, offered, run.router);
  if (request !== undefined && [input, output, contains, error].every((part) => part === undefined))
    return routing;
  const call = await checkCall(skill, testCase, run);
  if (routing.status === 'passed') return call;
  return call.status === 'failed' ? { ...call, message: `${routing.message}\n${call.message}` } : routing;
}

async function timed(check: Promise<SelectionResult>): Promise<SelectionResult & { duration_ms: number }> {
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

/** The skills that callers would be offered if `skill` were the version of its id that they get. */
export function offeredWith(skill: Skill, skills: readonly Skill[]): readonly Skill[] {
  if (skill.internal || skills.includes(skill)) return skills;
  return [...skills.filter(({ id }) => id !== skill.id), skill].sort((a, b) => (a.id < b.id ? -1 : 1));
}

export async function checkRouting(
  skill: Skill,
  request: string,
  offered: readonly Skill[],
  router: Router,
): Promise<CheckResult> {
  if (skill.internal) return failed('The case has a request, but an internal skill is never routed to.');
  const { matches } = await router.route({ skills: offered }, request);
  if (matches[0]?.id === skill.id) return PASSED;
  const ranking = matches.map(({ id, score, reason }, place) => `${place + 1}. ${id} (${score}): ${reason}`);
  return failed([`Routing picks ${matches[0]?.id ?? 'no skill'} for "${request}".`, ...ranking].join('\n'));
}

export interface SelectionOptions {
  model: Pick<ModelClient, 'configured' | 'chooseTool'>;
  /** The tools that an agent would be given for these skills. */
  toolsOf: (skills: readonly Skill[]) => ChatCompletionTool[];
}

export interface SelectionResult extends CheckResult {
  /** The tool that the model called; null if it called none. */
  picked?: string | null;
}

/** Asks the model the case's request, and judges the tool that it calls and the arguments that it gives. */
export async function checkSelection(
  skill: Skill,
  { request = '', input, error }: TestCase,
  { offered, router, model, toolsOf }: SelectionOptions & { offered: readonly Skill[]; router: Router },
): Promise<SelectionResult> {
  if (!model.configured) return skipped('It needs a model: set SKILLHOST_MODEL_URL and SKILLHOST_MODEL.');
  const tools = toolsOf(await shortlist(skill, request, offered, router));
  const signal = AbortSignal.timeout(CHECK_LIMITS.selectionTimeoutMs);
  const call = await model.chooseTool({ messages: [{ role: 'user', content: request }], tools }, signal);
  const picked = call?.name ?? null;
  if (call?.name !== skill.id)
    return { ...failed(`The model picks ${picked ?? 'no skill'} for "${request}".`), picked };
  if (error === 'INVALID_PARAMS') return { ...PASSED, picked };
  try {
    const given = prepareInput(skill, { source: 'text', text: call.arguments }).input;
    const wanted = input === undefined ? given : prepareInput(skill, argumentsOf(input)).input;
    // An optional argument that the case leaves out is the model's to choose.
    return { ...unlessSame("The model's input", exactDifferences({ ...given, ...wanted }, given)), picked };
  } catch (thrown) {
    return { ...failed(`The arguments are refused: ${Failure.from(thrown).message}`), picked };
  }
}

/** The whole catalog if a model takes that many tools; otherwise the skill and its nearest rivals. */
async function shortlist(
  skill: Skill,
  request: string,
  skills: readonly Skill[],
  router: Router,
): Promise<readonly Skill[]> {
  if (skills.length <= CHECK_LIMITS.tools) return skills;
  const { matches } = await router.route({ skills }, request, CHECK_LIMITS.tools - 1);
  const ids = new Set([skill.id, ...matches.map(({ id }) => id)]);
  return skills.filter(({ id }) => ids.has(id));
}
