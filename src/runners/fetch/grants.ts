import { Failure } from '../../core/errors.ts';
import { coversAddress, hostRule, ruleFor } from '../../sandbox/confine/hosts.ts';
import { READ_METHODS } from '../../skill/definition.ts';
import { expandVariables } from '../../sandbox/secrets.ts';
import type { Run } from '../runner.ts';

/** Headers with which many servers let a GET stand for another method. */
const METHOD_OVERRIDES = ['x-http-method-override', 'x-http-method', 'x-method-override'];

/** `named`: the grant spells out this very address, or gives sockets, so it may be a private one. */
export type Reach = 'named' | 'public';

export interface Hop {
  url: URL;
  method: string;
  headers: Headers;
  body?: Buffer;
}

/** Throws unless the skill's grants allow this request. Messages leave out path and query, which may be secret. */
export function authorise({ call, skill }: Run, hop: Hop, env: NodeJS.ProcessEnv): Reach {
  const { url, headers } = hop;
  const refuse = (why: string): Failure => new Failure('PERMISSION_DENIED', `${skill.id} may not ${why}.`);
  if (url.protocol !== 'http:' && url.protocol !== 'https:')
    throw refuse(`fetch ${url.protocol} URLs, only http and https ones`);
  const methods = [hop.method, ...METHOD_OVERRIDES.flatMap((name) => headers.get(name)?.toUpperCase() ?? [])];
  const writing = methods.find((method) => !READ_METHODS.includes(method));
  const { network } = skill.permissions;

  const wanted = ruleFor(url, hop.method);
  const rules = (network === true ? [] : network)
    .flatMap((grant) => hostRule({ ...grant, host: expandVariables(grant.host, skill, env) }) ?? [])
    .filter((rule) => coversAddress(rule, wanted));
  const allowing = rules.filter((rule) => methods.every((method) => rule.methods.includes(method)));
  if (network !== true && allowing.length === 0) {
    const needed = writing ?? hop.method;
    const grant =
      rules.length > 0 || writing ? `{host: "${url.host}", methods: [${needed}]}` : `"${url.host}"`;
    throw refuse(`send ${needed} to ${url.host}: add ${grant} to permissions.network`);
  }
  if (writing && !call.effects) throw refuse(`send ${writing} to ${url.host}: this run has effects off`);

  const isAddress = /^(\[.*\]|[\d.]+|localhost)$/.test(wanted.hostname);
  const named = network === true || (isAddress && allowing.some((rule) => rule.hostname === wanted.hostname));
  return named ? 'named' : 'public';
}
