import { Failure } from '../../core/errors.ts';
import { isJsonObject, type Json } from '../../core/json.ts';
import type { Message, ModelClient } from '../../model/client.ts';
import type { Run } from '../runner.ts';
import { consult } from './consult.ts';

/** Serves `ctx.model`: chat messages, or one user message as text, to the model's text. */
export async function askModel(model: ModelClient, run: Run, messages: Json): Promise<string> {
  if (!run.skill.permissions.model)
    throw new Failure('PERMISSION_DENIED', 'ctx.model needs `permissions.model: true` in the manifest.');
  const { text, cutOff } = await consult(model, run, messagesOf(messages));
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
