import type { CatalogView } from '../catalog/view.ts';
import { type Arguments, argumentsAt } from '../core/arguments.ts';
import { Call, type CallEvent, LOCAL_CALLER } from '../core/call.ts';
import { type ErrorBody, Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, parseDocument, stringifyJson } from '../core/json.ts';
import type { CallFile, Outcome } from '../core/outcome.ts';
import { decodeFile } from '../invoke/files.ts';
import type { InvokeRequest } from '../invoke/prepared-call.ts';
import type { TestCase } from '../skill/cases.ts';
import type { Skill } from '../skill/skill.ts';
import { describeDifferences, type Difference, exactDifferences, subsetDifferences } from './json-diff.ts';
import { CHECK_LIMITS } from './limits.ts';
import { stubsFrom } from './stubs.ts';

export interface CallSetting {
  catalog: CatalogView;
  invoke: (request: InvokeRequest) => Promise<Outcome>;
  modelConfigured: boolean;
  /** Default: true. */
  effects?: boolean;
}

/** Errors that the sandbox's refusal of an effect cannot have caused. */
const NOT_FROM_EFFECTS = new Set(['INVALID_PARAMS', 'INVALID_OUTPUT']);

/** Sends a case through the pipeline, and judges what comes of it. */
export async function checkCall(
  skill: Skill,
  testCase: TestCase,
  setting: CallSetting,
): Promise<CheckResult> {
  const { output, error, stubs } = testCase;
  const isPromptExample = skill.implementation.kind === 'model' && testCase.origin === 'examples';
  if (!isPromptExample || error !== undefined || stubs?.model !== undefined)
    return attempt(skill, testCase, setting);
  // A model never repeats an example word for word. Both its answer and the written one only have to be valid.
  const validOnly = { ...testCase, output: undefined, contains: undefined };
  if (output !== undefined) {
    const written = await attempt(skill, { ...validOnly, stubs: { model: { output } } }, setting);
    if (written.status === 'failed') return written;
  }
  return attempt(skill, validOnly, setting);
}

/** A case's input as a request's body would carry it: mended where a caller's would be. */
export function argumentsOf(input: Json | undefined): Arguments {
  return argumentsAt(parseDocument(stringifyJson({ input })), ['input']);
}

async function attempt(skill: Skill, testCase: TestCase, setting: CallSetting): Promise<CheckResult> {
  const { catalog, invoke, modelConfigured, effects = true } = setting;
  const unstubbed: string[] = [];
  const printed: string[] = [];
  let neededModel = false;
  const stubs = stubsFrom(testCase.stubs ?? {}, (request) => unstubbed.push(request));
  // Noting the question itself also finds a model behind a sub-skill, a fallback or a caught error.
  if (!modelConfigured)
    stubs.model ??= () => {
      neededModel = true;
      throw new Failure('UNAVAILABLE', 'No model is set.');
    };
  const sink = (event: CallEvent): void => {
    if (event.type === 'log' && printed.push(event.message) > CHECK_LIMITS.logLines) printed.shift();
  };
  const files = Object.entries(testCase.files ?? {}).map(fileOf);
  const call = new Call({
    caller: LOCAL_CALLER,
    purpose: 'test',
    context: testCase.context,
    effectsAllowed: effects,
    stubs,
    onEvent: sink,
  });
  const outcome = await invoke({
    call,
    target: skill,
    catalog,
    arguments: argumentsOf(testCase.input),
    files,
  });

  const verdict = judge(testCase, outcome);
  // A workflow may be built to do without its model, and then its fallback is what the case tries.
  const fellBack = skill.implementation.kind === 'workflow' && outcome.success && verdict.status === 'passed';
  if (neededModel && !fellBack)
    return skipped('It needs a model: set SKILLHOST_MODEL_URL and SKILLHOST_MODEL, or stub it.');
  if (unstubbed[0]) return failed(`No fetch stub answers ${unstubbed[0]}`);
  if (verdict.status !== 'failed') return verdict;
  // A handler may turn the refusal into an error of its own, so PERMISSION_DENIED is not the only sign.
  if (!effects && !outcome.success && !NOT_FROM_EFFECTS.has(outcome.error.code) && catalog.hasEffects(skill))
    return skipped(`It needs effects, which are off (${outcome.error.code}).`);
  if (printed.length === 0) return verdict;
  return { ...verdict, message: [verdict.message, 'The skill printed:', ...printed].join('\n') };
}

function fileOf([path, content]: [string, Json]): CallFile {
  if (typeof content === 'string') return decodeFile([path, content]);
  if (isJsonObject(content) && typeof content.base64 === 'string')
    return decodeFile([path, { base64: content.base64 }]);
  throw new Failure('INVALID_PARAMS', `The case's file ${path} must be text or {"base64": …}.`);
}

export interface CheckResult {
  status: 'passed' | 'failed' | 'skipped';
  /** Why it failed or was skipped. It may have several lines. */
  message?: string;
  differences?: Difference[];
}

export type Expectation = Pick<TestCase, 'output' | 'contains' | 'error'>;

export const PASSED: CheckResult = { status: 'passed' };

export function failed(message: string): CheckResult {
  return { status: 'failed', message };
}

export function skipped(message: string): CheckResult {
  return { status: 'skipped', message };
}

export function judge({ output, contains, error }: Expectation, outcome: Outcome): CheckResult {
  if (!outcome.success) {
    const got = describeError(outcome.error);
    if (outcome.error.code !== error) return failed(`Expected ${error ?? 'a result'}, but got ${got}`);
    const body = outcome.error as unknown as JsonObject;
    return contains === undefined ? PASSED : unlessSame('The error', subsetDifferences(contains, body));
  }
  const { data } = outcome;
  if (error !== undefined)
    return failed(
      `Expected ${error}, but the call succeeded.\n${describeDifferences([{ path: '', received: data }])}`,
    );
  const isSubstring = typeof contains === 'string' && typeof data === 'string' && data.includes(contains);
  return unlessSame('The output', [
    ...(output === undefined ? [] : exactDifferences(output, data)),
    ...(contains === undefined || isSubstring ? [] : subsetDifferences(contains, data)),
  ]);
}

export function unlessSame(subject: string, differences: Difference[]): CheckResult {
  if (differences.length === 0) return PASSED;
  return {
    ...failed(`${subject} is not as expected.\n${describeDifferences(differences)}`),
    differences: differences.slice(0, CHECK_LIMITS.differences),
  };
}

function describeError({ code, message, cause }: ErrorBody): string {
  return `${code}: ${message}${cause ? `\ncaused by ${describeError(cause)}` : ''}`;
}
