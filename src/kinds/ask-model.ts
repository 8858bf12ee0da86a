import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { type Completion, type Message, type ModelClient, settingsOf } from '../llm/client.ts';
import { expandConfig } from '../sandbox/secrets.ts';
import type { RunContext } from './kind.ts';

/** Serves `ctx.model`: chat messages, or one user message as text, to the model's text. */
export async function askModel(model: ModelClient, run: RunContext, messages: Json): Promise<string> {
  if (!run.skill.permissions.model)
    throw new Failure('PERMISSION_DENIED', 'ctx.model needs `permissions.model: true` in the manifest.');
  const { text, truncated: cutOff } = await consult(model, run, messagesOf(messages));
  if (cutOff) throw new Failure('EXEC_FAILED', "The model's answer was cut off at its token limit.");
  return text;
}

function messagesOf(given: Json): Message[] {
  if (typeof given === 'string') return [{ role: 'user', content: given }];
  const isMessage = (item: Json): boolean =>
    isJsonObject(item) && typeof item.role === 'string' && 'content' in item;
  if (Array.isArray(given) && given.length > 0 && given.every(isMessage))
    return given as unknown as Message[];
  throw new Failure('EXEC_FAILED', 'ctx.model takes a text, or a list of {role, content} messages.');
}

/** Asks the model on a call's behalf: with its skill's settings, inside its deadline, or from its stub. */
export async function consult(
  model: ModelClient,
  { call, skill }: RunContext,
  messages: Message[],
  schema?: JsonObject,
): Promise<Completion> {
  if (call.stubs?.model) return { text: call.stubs.model(), truncated: false };
  const settings = settingsOf(expandConfig(skill.config, skill, model.env) as JsonObject);
  return model.complete({
    skill: skill.id,
    messages,
    schema,
    settings,
    signal: call.signal,
    timeoutMs: call.remainingMs(),
  });
}
