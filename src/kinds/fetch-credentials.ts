/** A host grant's `headers` and `query`: credentials that the server adds to a request, so that the worker never has them. */
import { Failure } from '../core/errors.ts';
import { byLines } from '../guest/lines.ts';
import { type HostRule, isLoopback } from '../sandbox/confine/hosts.ts';
import { HEADER_PLACEHOLDER, isCredentialName, maskText } from '../sandbox/secrets.ts';
import type { FetchResponse } from '../sandbox/task.ts';
import type { HostGrant } from '../skill/skill.ts';
import type { FetchContext, StreamListener } from './kind.ts';

export type MatchedGrant = HostRule & Pick<HostGrant, 'headers' | 'query'>;

export interface Credentials {
  readonly headers: readonly [string, string][];
  readonly query: readonly [string, string][];
  /** The secrets and variables in them. */
  readonly values: readonly string[];
  /** Those to mask in a successful response too. The others, such as an account's id, may be part of its data. */
  readonly valuesInData: readonly string[];
}

export const NO_CREDENTIALS: Credentials = { headers: [], query: [], values: [], valuesInData: [] };

/** A shorter header value could be an ordinary word or number. */
const SHORTEST_IN_DATA = 8;

/** Expands the credentials of the grants that allow a request. From then on, the call masks the values in them. */
export function credentialsFor(
  { call, skill }: FetchContext,
  grants: readonly MatchedGrant[],
  url: URL,
  env: NodeJS.ProcessEnv,
): Credentials {
  if (!grants.some(({ headers, query }) => headers ?? query)) return NO_CREDENTIALS;
  const added: Record<'headers' | 'query', [string, string][]> = { headers: [], query: [] };
  const values: string[] = [];
  const valuesInData: string[] = [];
  const lookUp = (isSecret: string | undefined, name: string): string => {
    const value = isSecret ? call.secrets?.[name] : env[name];
    if (typeof value !== 'string')
      throw isSecret
        ? new Failure('PERMISSION_DENIED', `${skill.id} needs the secret ${name}: send it in secrets.`)
        : new Failure('UNAVAILABLE', `The variable ${name} is not set for the service.`);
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
        const value = template.replace(
          HEADER_PLACEHOLDER,
          (_, isSecret: string | undefined, source: string) => {
            const found = lookUp(isSecret, source);
            const isCredential =
              !!isSecret || [name, source].some((each) => isCredentialName(each) || /key$/i.test(each));
            values.push(found);
            if (place === 'query' || (isCredential && found.length >= SHORTEST_IN_DATA))
              valuesInData.push(found);
            return found;
          },
        );
        // Checked here because the transport's error would not say that the grant is at fault.
        if (place === 'headers' && /[^\t -~\x80-\xff]/.test(value))
          throw new Failure(
            'PERMISSION_DENIED',
            `The value for the ${name} header has an invalid character.`,
          );
        added[place].push([name, value]);
      }
  call.mask(values);
  return { headers: added.headers, query: added.query, values, valuesInData };
}

/** Servers quote a credential that they refuse, repeat the query in paging links, and echo headers for debugging. */
export function maskResponse(response: FetchResponse, credentials: Credentials): FetchResponse {
  const values = response.status < 300 ? credentials.valuesInData : credentials.values;
  if (values.length === 0) return response;
  return {
    ...response,
    url: maskText(response.url, values),
    headers: response.headers.map(([name, value]) => [name, maskText(value, values)]),
    body: maskBytes(response.body, values),
  };
}

/** Passes on a body in whole lines, so that no credential is split between two chunks. */
export function maskStream(listener: StreamListener, { valuesInData }: Credentials): StreamListener {
  return (head) => {
    const onLines = listener(head);
    return onLines && byLines((lines) => onLines(maskBytes(lines, valuesInData)));
  };
}

function maskBytes(bytes: Buffer, values: readonly string[]): Buffer {
  return Buffer.from(maskText(bytes.toString('latin1'), values), 'latin1');
}

/** A bare host name matches both schemes, and the code must not be able to choose the unencrypted one. */
function allowsPlainHttp({ hostname, port }: HostRule): boolean {
  return port === undefined ? isLoopback(hostname) : port !== 443;
}
