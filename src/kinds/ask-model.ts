import type { JsonObject } from '../core/json.ts';
import { type Completion, type Message, type ModelClient, withoutReasoning } from '../llm/client.ts';
import { settingsOf } from '../llm/settings.ts';
import { expandConfig } from '../sandbox/secrets.ts';
import type { RunContext } from './kind.ts';

/** Sends a model request with the skill's settings and the call's deadline. A test stub replaces the request. */
export async function askModel(
  model: ModelClient,
  { call, skill }: RunContext,
  messages: Message[],
  schema?: JsonObject,
): Promise<Completion> {
  if (call.stubs?.model) return { text: withoutReasoning(call.stubs.model()), truncated: false };
  const settings = settingsOf(expandConfig(skill.config, skill, model.env) as JsonObject);
  return model.complete({
    skill: skill.id,
    owner: call.caller.owner,
    messages,
    schema,
    settings,
    signal: call.signal,
    timeoutMs: call.remainingMs(),
  });
}
