/** A host grant's `headers` and `query`: credentials that the server adds to a request, so that the worker never has them. */
import { Failure } from '../core/errors.ts';
import type { HostRule } from '../sandbox/confine/hosts.ts';
import { HEADER_PLACEHOLDER, maskText } from '../sandbox/secrets.ts';
import type { FetchResponse } from '../sandbox/task.ts';
import type { HostGrant } from '../skill/skill.ts';
import type { FetchContext } from './kind.ts';

export type MatchedGrant = HostRule & Pick<HostGrant, 'headers' | 'query'>;

export interface Credentials {
  readonly headers: readonly [string, string][];
  readonly query: readonly [string, string][];
  /** The secrets and variables in them. */
  readonly values: readonly string[];
}

export const NO_CREDENTIALS: Credentials = { headers: [], query: [], values: [] };

/** Expands the credentials of the grants that allow a request. From then on, the call masks the values in them. */
export function credentialsFor(
  { call, skill }: FetchContext,
  grants: readonly MatchedGrant[],
  url: URL,
  env: NodeJS.ProcessEnv,
): Credentials {
  const added: Record<'headers' | 'query', [string, string][]> = { headers: [], query: [] };
  const values: string[] = [];
  const lookUp = (_placeholder: string, isSecret: string | undefined, name: string): string => {
    const value = isSecret ? call.secrets?.[name] : env[name];
    if (typeof value !== 'string')
      throw isSecret
        ? new Failure('PERMISSION_DENIED', `${skill.id} needs the secret ${name}: send it in secrets.`)
        : new Failure('UNAVAILABLE', `The variable ${name} is not set for the service.`);
    values.push(value.trim());
    return value.trim();
  };
  for (const grant of grants)
    for (const place of ['headers', 'query'] as const)
      for (const [name, template] of Object.entries(grant[place] ?? {})) {
        if (url.protocol === 'http:' && !allowsPlainHttp(grant))
          throw new Failure(
            'PERMISSION_DENIED',
            `${skill.id} may not send its grant's ${place} over plain HTTP: use https, or grant http://${url.host}.`,
          );
        const value = template.replace(HEADER_PLACEHOLDER, lookUp);
        // Checked here because the transport's error would not say that the grant is at fault.
        if (place === 'headers' && /[^\t -~\x80-\xff]/.test(value))
          throw new Failure(
            'PERMISSION_DENIED',
            `The value for the ${name} header has an invalid character.`,
          );
        added[place].push([name, value]);
      }
  const unmasked = values.filter((value) => !call.maskedValues.includes(value));
  if (unmasked.length > 0) call.maskedValues = [...call.maskedValues, ...unmasked];
  return { ...added, values };
}

/**
 * Servers often quote a credential that they refuse, and repeat the query in their paging links. Any other
 * successful response is data, so it is not changed.
 */
export function maskResponse(response: FetchResponse, { values, query }: Credentials): FetchResponse {
  if (values.length === 0 || (response.status < 300 && query.length === 0)) return response;
  const body = maskText(response.body.toString('latin1'), values);
  return {
    ...response,
    url: maskText(response.url, values),
    headers: response.headers.map(([name, value]) => [name, maskText(value, values)]),
    body: Buffer.from(body, 'latin1'),
  };
}

/** A bare host name matches both schemes, and the code must not be able to choose the unencrypted one. */
function allowsPlainHttp({ hostname, port }: HostRule): boolean {
  return port === undefined ? isLoopbackName(hostname) : port !== 443;
}

export function isLoopbackName(hostname: string): boolean {
  return /^(localhost|127\.[\d.]+|\[::1\])$/.test(hostname);
}
