/** A host grant's `headers`: credentials that the server adds to a request, so that the worker never has them. */
import { Failure } from '../core/errors.ts';
import type { HostRule } from '../sandbox/confine/hosts.ts';
import { HEADER_PLACEHOLDER, maskText } from '../sandbox/secrets.ts';
import type { FetchResponse } from '../sandbox/task.ts';
import type { HostGrant } from '../skill/skill.ts';
import type { RunContext } from './kind.ts';

export type MatchedGrant = HostRule & Pick<HostGrant, 'headers'>;

export interface Credentials {
  headers: Headers;
  /** The secrets and variables in the headers. */
  values: string[];
}

/** Expands the headers of the grants that allow a request. From then on, the call masks the values in them. */
export function credentialsFor(
  { call, skill }: RunContext,
  grants: readonly MatchedGrant[],
  url: URL,
  env: NodeJS.ProcessEnv,
): Credentials {
  const headers = new Headers();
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
    for (const [name, template] of Object.entries(grant.headers ?? {})) {
      if (url.protocol === 'http:' && !allowsPlainHttp(grant))
        throw new Failure(
          'PERMISSION_DENIED',
          `${skill.id} may not send its grant's headers over plain HTTP: use https, or grant http://${url.host}.`,
        );
      const value = template.replace(HEADER_PLACEHOLDER, lookUp);
      // Checked here because the error that `Headers` throws would show the value to the worker.
      if (/[^\t -~\x80-\xff]/.test(value))
        throw new Failure('PERMISSION_DENIED', `The value for the ${name} header has an invalid character.`);
      headers.set(name, value);
    }
  const unmasked = values.filter((value) => !call.maskedValues.includes(value));
  if (unmasked.length > 0) call.maskedValues = [...call.maskedValues, ...unmasked];
  return { headers, values };
}

/** Servers often quote a credential that they refuse. A successful response is data, so it is never changed. */
export function maskRefusal(response: FetchResponse, { values }: Credentials): FetchResponse {
  if (values.length === 0 || response.status < 300) return response;
  const body = maskText(Buffer.from(response.body, 'base64').toString('latin1'), values);
  return {
    ...response,
    headers: response.headers.map(([name, value]) => [name, maskText(value, values)]),
    body: Buffer.from(body, 'latin1').toString('base64'),
  };
}

/** A bare host name matches both schemes, and the code must not be able to choose the unencrypted one. */
function allowsPlainHttp({ hostname, port }: HostRule): boolean {
  return port === undefined ? /^(localhost|127\.[\d.]+|\[::1\])$/.test(hostname) : port !== 443;
}
