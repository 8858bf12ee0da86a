import ms, { type StringValue } from 'ms';
import type { Call } from '../core/call.ts';
import type { EffectLog } from '../core/effects.ts';
import { type Effect, Failure } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { Outcome, StepReport } from '../core/outcome.ts';
import { idOf } from '../core/ref.ts';
import { megabytes } from '../core/units.ts';
import type { InvokeRequest } from '../invoke/prepared-call.ts';
import { runRecorded } from '../kinds/effects.ts';
import { fetchForWorker } from '../kinds/fetch.ts';
import type { RunContext, ServerFetch } from '../kinds/kind.ts';
import type { HostRequest } from '../sandbox/task.ts';
import { objectOf } from '../schema/keywords.ts';
import { headOf, quote, shorten } from '../schema/values.ts';
import type { Skill } from '../skill/skill.ts';
import { OUTPUT_RULES, WORKSPACE_LIMITS } from './limits.ts';
import type { Session } from './sessions.ts';

/** The `data` of a run's result. */
export type RunData = {
  exit_code: number;
  stdout: string;
  stderr: string;
  restarted: boolean;
  /** Set if the code failed after an effect that must not be repeated. */
  effects?: Effect[];
};

/** What serves the code's requests. */
export interface RunServices {
  fetch: ServerFetch;
  /** Runs a call now or, if a person must approve it, stores it as a job and returns a failure that names the job. */
  invokeOrStore(request: InvokeRequest): Promise<Outcome>;
}

/** Room for the note on what was trimmed. */
const NOTE_CHARS = 500;
/** How much of each output the error of a stopped run quotes. */
const QUOTED_CHARS = 2000;

/** Instructions and habits assume an ordinary machine, and the errors that follow do not say what to do instead. */
const HINTS: [RegExp, string][] = [
  [
    /^(?=.*(?:Permission denied|EACCES)).*[\s'"‘]\/(?:tmp|mnt|home|workspace|outputs?)\b/m,
    'Write files to the workspace, with relative paths, or to $TMPDIR. Folders such as /tmp are not available.',
  ],
  [
    /ModuleNotFoundError|MODULE_NOT_FOUND|No matching distribution|ENOTCACHED/,
    'Packages are installed by the operator, not by code. Try the package without installing it; if it is missing, use another or tell the user.',
  ],
  [
    /process_singleton_posix.*accept\(\) failed/,
    "Chromium needs `browser: true` in the policy's grants for workspaces.",
  ],
];

/** Runs a call's code in a session's process, and serves the code's requests. */
export async function runCode(run: RunContext, session: Session, services: RunServices): Promise<RunData> {
  const { call, skill, input } = run;
  const timeoutMs = timeoutOf(input, session.config.timeoutMs);
  call.setTimeout(timeoutMs + WORKSPACE_LIMITS.timeoutGraceMs);
  const running = new Map<Call, Promise<Json>>();
  const serveFetch = fetchForWorker(services.fetch, run);
  const serve = (request: HostRequest): Promise<Json> => {
    if (request.type === 'invoke') {
      if (run.steps.length >= session.config.calls)
        throw new Failure('RESOURCE_EXCEEDED', `A run may call skills ${session.config.calls} times.`);
      const child = call.child();
      const result = callSkill(run, child, request, services).finally(() => running.delete(child));
      running.set(child, result);
      return result;
    }
    if (request.type === 'fetch') return serveFetch(request.request);
    throw new Failure('PERMISSION_DENIED', 'Code in a workspace cannot call the model.');
  };
  const command = { language: input.language!, code: input.code!, timeoutMs };
  const result = await runRecorded(session.lease, {
    call,
    skill,
    role: 'handler',
    input: command,
    serve,
  }).finally(() => {
    // The effects of the calls that the code left running are known only once those have ended.
    for (const child of running.keys()) child.cancel();
    return Promise.allSettled(running.values());
  });

  // The code can reach its worker's memory, so the result is not trusted.
  const { exit_code, stdout, stderr, restarted, stopped } = objectOf(result.data);
  const output = { stdout: boundedText(stdout), stderr: boundedText(stderr) };
  for (const [pattern, hint] of HINTS) if (pattern.test(output.stderr)) output.stderr += `[${hint}]\n`;
  if (stopped) throw stoppedFailure(stopped, timeoutMs, output);
  const code = typeof exit_code === 'number' ? exit_code : 1;
  const data = { exit_code: code, ...output, restarted: session.restarted || restarted === true };
  return code === 0 || !call.effects ? data : withEffects(data, call.effects, skill);
}

/** Code that fails is usually corrected and run again. The note is in `stderr`, which every tool shows to its model. */
function withEffects(data: RunData, log: EffectLog, { id }: Skill): RunData {
  log.endAttempt({ verdict: false });
  // With a write or socket grant, the start of every run is listed.
  const effects = log.entries.filter((effect) => !('skill' in effect && effect.skill === id));
  const started = effects.filter(({ outcome }) => outcome !== 'refused');
  if (!log.isUnsafeToRepeat || started.length === 0) return data;
  const names = started.map((effect) =>
    'skill' in effect ? effect.skill : `${effect.method} ${effect.host}`,
  );
  const list = shorten([...new Set(names)].join(', '), NOTE_CHARS);
  const note = `[Before it failed, this code started effects that have happened or may have: ${list}. Do not repeat them.]`;
  return { ...data, stderr: `${data.stderr}${data.stderr ? '\n' : ''}${note}\n`, effects };
}

/** A timeout above the policy's is lowered to it. */
export function timeoutOf({ timeout }: JsonObject, maxMs: number): number {
  if (timeout === undefined) return Math.min(WORKSPACE_LIMITS.timeoutMs, maxMs);
  const text = typeof timeout === 'string' ? timeout.trim() : Number(timeout).toFixed(3);
  const timeoutMs = text && ms(text.replace(/\d$/, '$&s') as StringValue);
  if (timeoutMs && timeoutMs >= 1) return Math.min(timeoutMs, maxMs);
  const message = `timeout must be a number of seconds, or a duration such as 500ms or 5m; got ${quote(timeout)}`;
  throw new Failure('INVALID_PARAMS', message);
}

async function callSkill(
  run: RunContext,
  child: Call,
  { ref, input }: { ref: string; input: Json },
  services: RunServices,
): Promise<Json> {
  const { call, catalog, steps } = run;
  const step: StepReport = {
    id: child.id,
    skill: headOf(idOf(ref), 64),
    outcome: 'cancelled',
    execution_ms: 0,
  };
  steps.push(step);
  let outcome: Outcome;
  try {
    const skill = resolveForCode(run, ref);
    // The code, which the journal would hold, contains the skill's arguments.
    call.recorded &&= catalog.mayRecord(skill);
    if (catalog.mayNeedApproval(skill)) {
      const args = { source: 'program', value: input } as const;
      outcome = await services.invokeOrStore({ call: child, target: skill, arguments: args, catalog });
      if (child.effects) call.effects?.include(child.effects.record, outcome.success);
    } else outcome = await run.invoke(skill, input, child);
  } catch (error) {
    child.finish();
    Object.assign(step, { outcome: 'failed', code: Failure.from(error).code });
    throw error;
  }
  const { skill, version, execution_ms } = outcome;
  const ending = outcome.success ? { outcome: 'succeeded' } : { outcome: 'failed', code: outcome.error.code };
  Object.assign(step, { skill, version, execution_ms }, ending);
  if (outcome.success) return outcome.data;
  const { code, message, outcome_unknown } = outcome.error;
  throw new Failure(
    code,
    outcome_unknown ? `${message} It may have taken effect; do not repeat it.` : message,
  );
}

/** Code may call what its caller may, so never an internal skill. `_` can stand for `-`, which names cannot have. */
function resolveForCode({ catalog, call }: RunContext, ref: string): Skill {
  try {
    return catalog.resolve(ref, call.sessionId);
  } catch (error) {
    const similar = catalog.skills.filter(({ id }) => id.replaceAll('-', '_') === ref);
    if (similar.length !== 1 || Failure.from(error).code !== 'SKILL_NOT_FOUND') throw error;
    return catalog.resolve(similar[0]!.id, call.sessionId);
  }
}

function boundedText(value: Json | undefined): string {
  // The worker counts characters, each of which may take two code units.
  return typeof value === 'string' ? headOf(value, 2 * OUTPUT_RULES.outputChars + NOTE_CHARS) : '';
}

function stoppedFailure(reason: Json, timeoutMs: number, output: Record<string, string>): Failure {
  const [code, cause] =
    reason === 'timeout'
      ? ['TIMEOUT', `did not finish in ${timeoutMs} ms`]
      : ['RESOURCE_EXCEEDED', `printed more than ${megabytes(OUTPUT_RULES.outputBytes)}`];
  const quoted = Object.entries(output)
    .filter(([, text]) => text !== '')
    .map(
      ([name, text]) => `\nThe end of ${name}:\n${text.slice(-QUOTED_CHARS).replace(/^[\uDC00-\uDFFF]/, '')}`,
    );
  const message = `The code ${cause} and was stopped. Its files are kept; variables and processes are lost.`;
  return new Failure(code, message + quoted.join(''), { action: 'try_another_way', interrupted: true });
}
