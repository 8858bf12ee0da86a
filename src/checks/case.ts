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
import { createStubs } from './stubs.ts';

export interface CaseOptions {
  catalog: CatalogView;
  invoke: (request: InvokeRequest) => Promise<Outcome>;
  modelConfigured: boolean;
  /** Whether the skill may have side effects. Default: true. */
  effects?: boolean;
}

export interface CheckResult {
  status: 'passed' | 'failed' | 'skipped';
  /** Why the case failed or was skipped. May span several lines. */
  message?: string;
  differences?: Difference[];
}

/** Error codes that a denied effect cannot cause. */
const NOT_FROM_EFFECTS = new Set(['INVALID_PARAMS', 'INVALID_OUTPUT']);

/** Runs a test case through the pipeline, and compares the outcome with the case's expectation. */
export async function checkCall(
  skill: Skill,
  testCase: TestCase,
  options: CaseOptions,
): Promise<CheckResult> {
  const { output, error, stubs } = testCase;
  const isPromptExample = skill.kind.needsModel && testCase.origin === 'examples';
  if (!isPromptExample || error !== undefined || stubs?.model !== undefined)
    return invokeAndCheck(skill, testCase, options);
  // A model does not reproduce an example exactly, so the example's output and the model's only need to be valid.
  const validOnly = { ...testCase, output: undefined, contains: undefined };
  if (output !== undefined) {
    const written = await invokeAndCheck(skill, { ...validOnly, stubs: { model: { output } } }, options);
    if (written.status === 'failed') return written;
  }
  return invokeAndCheck(skill, validOnly, options);
}

/** Converts a case's input as if it came in a request body, so that it is repaired like a caller's input. */
export function caseArguments(input: Json | undefined): Arguments {
  return argumentsAt(parseDocument(stringifyJson({ input })), ['input']);
}

async function invokeAndCheck(skill: Skill, testCase: TestCase, options: CaseOptions): Promise<CheckResult> {
  const { catalog, invoke, modelConfigured, effects = true } = options;
  const unstubbed: string[] = [];
  const printed: string[] = [];
  let neededModel = false;
  const stubs = createStubs(testCase.stubs ?? {}, (request) => unstubbed.push(request));
  // Intercepting the request also detects model use in a sub-skill, before a fallback or inside a try block.
  if (!modelConfigured)
    stubs.model ??= () => {
      neededModel = true;
      throw new Failure('UNAVAILABLE', 'No model is configured.');
    };
  const onEvent = (event: CallEvent): void => {
    if (event.type === 'log' && printed.push(event.message) > CHECK_LIMITS.logLines) printed.shift();
  };
  const files = Object.entries(testCase.files ?? {}).map(toCallFile);
  const call = new Call({
    caller: LOCAL_CALLER,
    purpose: 'test',
    context: testCase.context,
    secrets: testCase.secrets,
    effectsAllowed: effects,
    stubs,
    onEvent,
  });
  const outcome = await invoke({
    call,
    target: skill,
    catalog,
    arguments: caseArguments(testCase.input),
    files,
  });

  const result = checkOutcome(testCase, outcome);
  // A workflow that passes without a model has used its fallback, which is then what the case tests.
  const usedFallback = skill.kind.delegates && outcome.success && result.status === 'passed';
  if (neededModel && !usedFallback)
    return skipped('It needs a model: set SKILLHOST_MODEL_URL and SKILLHOST_MODEL, or stub it.');
  if (unstubbed[0]) return failed(`No fetch stub matches ${unstubbed[0]}`);
  if (result.status !== 'failed') return result;
  // A handler may wrap the denial in its own error, so checking for PERMISSION_DENIED is not enough.
  if (
    !effects &&
    !outcome.success &&
    !NOT_FROM_EFFECTS.has(outcome.error.code) &&
    catalog.hasWriteGrants(skill)
  )
    return skipped(`It needs effects, which are off (${outcome.error.code}).`);
  if (printed.length === 0) return result;
  return { ...result, message: [result.message, 'The skill printed:', ...printed].join('\n') };
}

function toCallFile([path, content]: [string, Json]): CallFile {
  if (typeof content === 'string') return decodeFile([path, content]);
  if (isJsonObject(content) && typeof content.base64 === 'string')
    return decodeFile([path, { base64: content.base64 }]);
  throw new Failure('INVALID_PARAMS', `The case's file ${path} must be text or {"base64": …}.`);
}

export const PASSED: CheckResult = { status: 'passed' };

export function failed(message: string): CheckResult {
  return { status: 'failed', message };
}

export function skipped(message: string): CheckResult {
  return { status: 'skipped', message };
}

function checkOutcome({ output, contains, error }: TestCase, outcome: Outcome): CheckResult {
  if (!outcome.success) {
    const got = describeError(outcome.error);
    if (outcome.error.code !== error) return failed(`Expected ${error ?? 'a result'}, but got ${got}`);
    const body = outcome.error as unknown as JsonObject;
    return contains === undefined ? PASSED : failIfDifferent('The error', subsetDifferences(contains, body));
  }
  const { data } = outcome;
  if (error !== undefined)
    return failed(
      `Expected ${error}, but the call succeeded.\n${describeDifferences([{ path: '', received: data }])}`,
    );
  const isSubstring = typeof contains === 'string' && typeof data === 'string' && data.includes(contains);
  return failIfDifferent('The output', [
    ...(output === undefined ? [] : exactDifferences(output, data)),
    ...(contains === undefined || isSubstring ? [] : subsetDifferences(contains, data)),
  ]);
}

export function failIfDifferent(subject: string, differences: Difference[]): CheckResult {
  if (differences.length === 0) return PASSED;
  return {
    ...failed(`${subject} is not as expected.\n${describeDifferences(differences)}`),
    differences: differences.slice(0, CHECK_LIMITS.differences),
  };
}

function describeError({ code, message, cause }: ErrorBody): string {
  return `${code}: ${message}${cause ? `\ncaused by ${describeError(cause)}` : ''}`;
}
