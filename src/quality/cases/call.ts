import { argumentsAt, type Arguments } from '../../core/arguments.ts';
import { Call, type CallEvent } from '../../core/call.ts';
import { LOCAL_CALLER } from '../../core/caller.ts';
import { Failure } from '../../core/errors.ts';
import { isJsonObject, parseDocument, stringifyJson, type Json } from '../../core/json.ts';
import type { CallFile, Outcome } from '../../core/outcome.ts';
import { decodeFile } from '../../invoke/files.ts';
import type { InvokeRequest } from '../../invoke/request.ts';
import type { CatalogView } from '../../registry/view.ts';
import type { Case } from '../../skill/cases.ts';
import type { Skill } from '../../skill/definition.ts';
import { QUALITY_LIMITS } from '../limits.ts';
import { stubsFrom } from './stubs.ts';
import { failed, judge, skipped, type Verdict } from './verdict.ts';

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
export async function checkCall(skill: Skill, testCase: Case, setting: CallSetting): Promise<Verdict> {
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

async function attempt(skill: Skill, testCase: Case, setting: CallSetting): Promise<Verdict> {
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
    if (event.type === 'log' && printed.push(event.message) > QUALITY_LIMITS.logLines) printed.shift();
  };
  const files = Object.entries(testCase.files ?? {}).map(fileOf);
  const call = new Call({
    caller: LOCAL_CALLER,
    purpose: 'test',
    context: testCase.context,
    effects,
    stubs,
    sink,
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
