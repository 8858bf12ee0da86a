import { CONTEXT_BYTES, type Secrets } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { isJsonObject, stringifyJson, tryParseJson } from '../core/json.ts';

/**
 * Validates the secrets that a request sent. They cannot override `trusted`, which a gateway or the command line
 * set. Errors never quote a value.
 */
export function mergeSecrets(sent: unknown, trusted?: Secrets): Secrets | undefined {
  if (sent === undefined) return trusted;
  if (!isJsonObject(sent) || Object.values(sent).some((value) => typeof value !== 'string'))
    throw new Failure('INVALID_PARAMS', 'secrets (or X-Skill-Secrets) must be a JSON object of strings.');
  const secrets = { ...(sent as Secrets), ...trusted };
  if (Buffer.byteLength(stringifyJson(secrets)) > CONTEXT_BYTES)
    throw new Failure('TOO_LARGE', `secrets exceeds the limit of ${CONTEXT_BYTES} bytes.`);
  return Object.keys(secrets).length > 0 ? secrets : undefined;
}

export function parseSecrets(text: string | undefined): Secrets | undefined {
  return text === undefined ? undefined : mergeSecrets(tryParseJson(text) ?? null);
}
