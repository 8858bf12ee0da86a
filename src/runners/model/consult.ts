import type { JsonObject } from '../../core/json.ts';
import type { Answer, Message, ModelClient } from '../../model/client.ts';
import { settingsOf } from '../../model/settings.ts';
import { expandConfig } from '../../sandbox/secrets.ts';
import type { Run } from '../runner.ts';

/** Asks the model on a call's behalf: with its skill's settings, inside its deadline, or from its stub. */
export async function consult(
  model: ModelClient,
  { call, skill }: Run,
  messages: Message[],
  schema?: JsonObject,
): Promise<Answer> {
  if (call.stubs?.model) return { text: call.stubs.model(), cutOff: false };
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
