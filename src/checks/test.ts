import type { ChatCompletionTool } from 'openai/resources/chat/completions';
import { Failure, type Problem } from '../core/errors.ts';
import type { ModelClient } from '../llm/client.ts';
import { prepareInput } from '../schema/validate.ts';
import type { Router } from '../search/router.ts';
import { readCases, type TestCase } from '../skill/cases.ts';
import type { Skill } from '../skill/skill.ts';
import {
  caseArguments,
  type CaseOptions,
  checkCall,
  type CheckResult,
  failed,
  PASSED,
  skipped,
  failIfDifferent,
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

export interface TestRun extends CaseOptions {
  skills: readonly Skill[];
  router: Router;
  /** Load problems. Each error counts as a failure, because that skill's cases cannot run. */
  problems?: readonly Problem[];
  /** If set, also tests a model's tool selection for each case that has a `request`. */
  selection?: SelectionOptions;
  /** Called with each result, and with its skill's position in `skills` (from 1, or 0 for a load error). */
  onResult?: (result: CaseResult, skillNumber: number) => void;
}

export interface SelectionOptions {
  model: Pick<ModelClient, 'configured' | 'chooseTool'>;
  /** Returns the tool definitions that an agent would receive for these skills. */
  toolsOf: (skills: readonly Skill[]) => ChatCompletionTool[];
}

interface SelectionResult extends CheckResult {
  /** The tool that the model called, or null if it called none. */
  picked?: string | null;
}

/** Runs the skills' test cases sequentially, because a case may depend on the effects of an earlier one. */
export async function runCases(run: TestRun): Promise<CaseResult[]> {
  const results: CaseResult[] = [];
  const record = (result: CaseResult, skillNumber: number): void => {
    results.push(result);
    run.onResult?.(result, skillNumber);
  };
  for (const result of errorsAsFailures(run.problems ?? [], 'loads')) record(result, 0);
  for (const [index, skill] of run.skills.entries())
    for await (const result of testSkill(skill, run)) record(result, index + 1);
  return results;
}

async function* testSkill(skill: Skill, run: TestRun): AsyncGenerator<CaseResult> {
  const identity = { skill: skill.id, version: skill.version };
  const { cases, problems } = await readCases(skill);
  const unreadable = errorsAsFailures(
    problems.map((problem) => ({ ...problem, ...identity })),
    'its cases can be read',
  );
  yield* unreadable;
  if (cases.length + unreadable.length === 0) {
    const result = skipped('There are no cases in tests/cases.json or examples/.');
    yield { ...identity, name: 'cases', file: skill.source.folder, ...result, duration_ms: 0 };
  }
  const offered = skillsOfferedWith(skill, run.catalog.skills);
  const { selection, router } = run;
  for (const testCase of cases) {
    const { name, file, line } = testCase;
    yield { ...identity, name, file, line, ...(await timed(checkCase(skill, testCase, offered, run))) };
    if (!selection || testCase.request === undefined || skill.internal) continue;
    const choice = await timed(checkSelection(skill, testCase, { ...selection, offered, router }));
    yield { ...identity, name: `${name} (selection)`, file, line, ...choice };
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
  const result = await check.catch((thrown: unknown) => {
    if (thrown instanceof Failure) return failed(`${thrown.code}: ${thrown.message}`);
    throw thrown;
  });
  return { ...result, duration_ms: Math.round(performance.now() - startedAt) };
}

function errorsAsFailures(problems: readonly Problem[], name: string): CaseResult[] {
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

/** Returns the skills that callers would see if `skill` were the stable version of its id. */
function skillsOfferedWith(skill: Skill, skills: readonly Skill[]): readonly Skill[] {
  if (skill.internal || skills.includes(skill)) return skills;
  return [...skills.filter(({ id }) => id !== skill.id), skill].sort((a, b) => (a.id < b.id ? -1 : 1));
}

async function checkRouting(
  skill: Skill,
  request: string,
  offered: readonly Skill[],
  router: Router,
): Promise<CheckResult> {
  if (skill.internal) return failed('The case has a request, but an internal skill is never routed to.');
  const { matches } = await router.rank({ skills: offered }, request);
  if (matches[0]?.id === skill.id) return PASSED;
  const ranking = matches.map(({ id, score, reason }, index) => `${index + 1}. ${id} (${score}): ${reason}`);
  return failed([`Routing picks ${matches[0]?.id ?? 'no skill'} for "${request}".`, ...ranking].join('\n'));
}

/** Sends the case's request to the model, and checks which tool it calls and with which arguments. */
async function checkSelection(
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
    const received = prepareInput(skill, { source: 'text', text: call.arguments }).input;
    const expected = input === undefined ? received : prepareInput(skill, caseArguments(input)).input;
    // The model may choose any value for an optional argument that the case omits.
    return {
      ...failIfDifferent("The model's input", exactDifferences({ ...received, ...expected }, received)),
      picked,
    };
  } catch (thrown) {
    return { ...failed(`The arguments are invalid: ${Failure.from(thrown).message}`), picked };
  }
}

/** Returns all skills if they fit within the tool limit, or else this skill and the best matches for the request. */
async function shortlist(
  skill: Skill,
  request: string,
  skills: readonly Skill[],
  router: Router,
): Promise<readonly Skill[]> {
  if (skills.length <= CHECK_LIMITS.tools) return skills;
  const { matches } = await router.rank({ skills }, request, CHECK_LIMITS.tools - 1);
  const ids = new Set([skill.id, ...matches.map(({ id }) => id)]);
  return skills.filter(({ id }) => ids.has(id));
}
