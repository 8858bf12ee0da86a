import satisfies from 'semver/functions/satisfies.js';
import { Failure } from '../../core/errors.ts';
import { isJsonObject, parseJson, type Json } from '../../core/json.ts';
import { idOf, rangeOf } from '../../core/ref.ts';
import type { Message, ModelClient } from '../../llm/client.ts';
import type { HostRequest } from '../../sandbox/task.ts';
import { hasWriteGrants, toSourceFile } from '../../skill/skill.ts';
import { askModel } from '../ask-model.ts';
import { runRecorded } from '../effects.ts';
import { fetchForWorker } from '../fetch.ts';
import type { KindServices, RunContext, Runner, SkillKind } from '../kind.ts';

/** A skill with an `exec.*` handler, which runs in a sandboxed worker. */
export const codeKind: SkillKind = {
  name: 'code',
  detect: ({ handlerFile }) => (handlerFile ? { label: `code (${handlerFile})` } : undefined),
  parse: ({ handlerFile }) => ({ entry: toSourceFile(handlerFile!) }),
  hasEffects: hasWriteGrants,
  defaultTimeoutMs: () => 10_000,
  createRunner,
};

/** Maps each failure that `ctx.invoke` threw in the handler to the id of the skill that failed. */
type SubSkillFailures = Map<Failure, string>;

function createRunner({ sandbox, fetch, model, telemetry }: KindServices): Runner {
  return async (run) => {
    const { call, skill, input, files } = run;
    let failures: SubSkillFailures | undefined;
    let serveFetch: ReturnType<typeof fetchForWorker> | undefined;
    const serve = (request: HostRequest): Promise<Json> => {
      if (request.type === 'fetch') return (serveFetch ??= fetchForWorker(fetch, run))(request.request);
      if (request.type === 'debug') return call.askDebugger?.(request.output) ?? Promise.resolve('continue');
      if (request.type === 'model') return serveModel(model, run, request.messages);
      return serveInvoke(run, request.ref, request.input, (failures ??= new Map<Failure, string>()));
    };
    try {
      const result = await runRecorded(sandbox, { call, skill, role: 'handler', input, files, serve });
      if (result.rawOutput)
        telemetry.log.info({ id: call.id, skill: skill.id, raw_output: result.rawOutput }, 'raw output');
      return result;
    } catch (thrown) {
      throw failures ? wrapSubSkillFailure(Failure.from(thrown), failures) : thrown;
    }
  };
}

/** Implements `ctx.invoke`. The handler receives the sub-skill's own error code, so that it can branch on it. */
async function serveInvoke(
  run: RunContext,
  ref: string,
  input: Json,
  failures: SubSkillFailures,
): Promise<Json> {
  const id = idOf(ref);
  const grants = run.skill.permissions.skills.filter((grant) => idOf(grant) === id);
  // A grant with a version range selects the version for a bare id, and restricts any other reference.
  const target = ref === id && !grants.includes(id) ? grants[0] : ref;
  if (target === undefined || !grants.some((grant) => grantAllows(run, grant, target)))
    throw new Failure(
      'PERMISSION_DENIED',
      `${run.skill.id} may not call ${ref}: add it to permissions.skills.`,
    );
  const outcome = await run.invoke(target, typeof input === 'string' ? parseInput(input) : input);
  if (outcome.success) return outcome.data;
  const failure = Failure.fromBody(outcome.error);
  failures.set(failure, outcome.skill);
  throw failure;
}

/** Text that is not JSON stays a string, which the called skill rejects as its input. */
function parseInput(text: string): Json {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

function grantAllows({ catalog, call }: RunContext, grant: string, ref: string): boolean {
  const range = rangeOf(grant);
  if (range === undefined || grant === ref) return true;
  return satisfies(catalog.resolveDependency(ref, call.sessionId).version, range);
}

/** Wraps a sub-skill failure that the handler did not catch, so that it is not blamed on the caller's arguments. */
function wrapSubSkillFailure(failure: Failure, failures: SubSkillFailures): Failure {
  const step = failures.get(failure);
  if (!step) return failure;
  const { body: cause } = failure;
  return new Failure('SUB_SKILL_FAILED', `${step} failed: ${cause.message}`, {
    step,
    cause,
    action: cause.action,
  });
}

/** Implements `ctx.model`, which takes chat messages or a single user message and returns the model's text. */
async function serveModel(model: ModelClient, run: RunContext, messages: Json): Promise<string> {
  if (!run.skill.permissions.model)
    throw new Failure('PERMISSION_DENIED', 'ctx.model needs `permissions.model: true` in the manifest.');
  const { text, truncated } = await askModel(model, run, toMessages(messages));
  if (truncated) throw new Failure('EXEC_FAILED', "The model's answer was cut off at its token limit.");
  if (!text.trim()) throw new Failure('EXEC_FAILED', "The model's answer is empty.");
  return text;
}

function toMessages(value: Json): Message[] {
  if (typeof value === 'string') return [{ role: 'user', content: value }];
  const isMessage = (item: Json): boolean =>
    isJsonObject(item) && typeof item.role === 'string' && 'content' in item;
  if (Array.isArray(value) && value.length > 0 && value.every(isMessage))
    return value as unknown as Message[];
  throw new Failure('EXEC_FAILED', 'ctx.model takes a string or a list of {role, content} messages.');
}
