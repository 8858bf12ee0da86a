import { hash } from 'node:crypto';
import { argumentsText } from '../core/arguments.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, parseJson, stringifyJson, type Json } from '../core/json.ts';
import type { InvokeRequest } from '../invoke/request.ts';
import { JOB_LIMITS } from './limits.ts';
import type { Keyed } from './new-row.ts';

/**
 * The key, with a digest of what was asked. It is taken from the request as it came, so that a repeat still
 * matches after the skill has changed. Spacing and the order of keys do not count.
 */
export function keyedBy(key: string, request: InvokeRequest): Keyed {
  if (key.length === 0 || key.length > JOB_LIMITS.idempotencyKeyLength)
    throw new Failure(
      'INVALID_PARAMS',
      `Idempotency-Key takes 1 to ${JOB_LIMITS.idempotencyKeyLength} characters.`,
    );
  const { target, call, files = [], filesFrom = null } = request;
  const asked = {
    target: typeof target === 'string' ? target : target.digest,
    input: parsedOrText(argumentsText(request.arguments)),
    context: call.context,
    files: Object.fromEntries(files.map(({ path, content }) => [path, hash('sha256', content)])),
    filesFrom,
  };
  return { idempotency_key: key, fingerprint: hash('sha256', key + stringifyJson(sorted(asked))) };
}

function parsedOrText(text: string): Json {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

function sorted(value: Json): Json {
  if (Array.isArray(value)) return value.map(sorted);
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(
    Object.keys(value)
      .sort()
      .map((key) => [key, sorted(value[key]!)]),
  );
}
