import { hash } from 'node:crypto';
import { argumentsText } from '../core/arguments.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, parseJson, stringifyJson } from '../core/json.ts';
import type { InvokeRequest } from '../invoke/prepared-call.ts';
import { JOB_LIMITS } from './limits.ts';
import type { JobRow } from './tables.ts';

export type IdempotencyColumns = Pick<JobRow, 'idempotency_key' | 'fingerprint'>;

/**
 * The key and a fingerprint of the request. The fingerprint covers the original request, not the prepared call, so
 * that a repeat still matches after the skill has changed. It ignores whitespace and the order of object keys.
 */
export function idempotencyColumns(key: string, request: InvokeRequest): IdempotencyColumns {
  if (key.length === 0 || key.length > JOB_LIMITS.idempotencyKeyLength)
    throw new Failure(
      'INVALID_PARAMS',
      `Idempotency-Key must have 1 to ${JOB_LIMITS.idempotencyKeyLength} characters.`,
    );
  const { target, call, files = [], filesFrom = null } = request;
  const fields = {
    target: typeof target === 'string' ? target : target.digest + (target.groupId ? target.id : ''),
    input: parseOrKeepText(argumentsText(request.arguments)),
    context: call.context,
    files: Object.fromEntries(files.map(({ path, content }) => [path, hash('sha256', content)])),
    filesFrom,
  };
  return { idempotency_key: key, fingerprint: hash('sha256', key + stringifyJson(sortKeys(fields))) };
}

/** Derives a key that only a repeat of this request has from one that different requests share. */
export function keyForRequest(sharedKey: string, request: InvokeRequest): string {
  return `#${idempotencyColumns(sharedKey, request).fingerprint}`;
}

function parseOrKeepText(text: string): Json {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

/** Fingerprints are stored, so the serialized result of this must never change. */
function sortKeys(value: Json): Json {
  if (Array.isArray(value)) return value.map(sortKeys);
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(
    Object.keys(value)
      .sort()
      .map((key) => [key, sortKeys(value[key]!)]),
  );
}
