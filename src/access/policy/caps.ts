import { idOf } from '../../core/ref.ts';
import { coversAddress, hostRule } from '../../sandbox/confine/hosts.ts';
import { isWithin, realPath } from '../../core/paths.ts';
import { expandVariables } from '../../sandbox/secrets.ts';
import type { HostGrant, Skill } from '../../skill/definition.ts';
import type { Caps } from './file.ts';
import { matchesAny } from './patterns.ts';

/** The grants that go beyond the caps, as a manifest would spell them. A kind with no cap is free. */
export function beyondCaps(skill: Skill, caps: Caps['permissions'] = {}, env: NodeJS.ProcessEnv): string[] {
  const { read, write, network, model, env: variables, skills } = skill.permissions;
  const within = (folders: readonly string[]) => (path: string) =>
    folders.some((top) => isWithin(path, realPath(top)));
  const beyond = <Cap>(
    key: string,
    asked: readonly string[],
    cap: Cap | undefined,
    allows: (cap: Cap) => Test,
  ) => (cap === undefined ? [] : asked.filter((each) => !allows(cap)(each)).map((each) => `${key}: ${each}`));
  return [
    ...beyond('read', read, caps.read, (folders) => within([...folders, ...(caps.write ?? [])])),
    // What may be written may be read, so a cap on reading alone bounds both.
    ...beyond('write', write, caps.write ?? caps.read, within),
    ...beyond('env', variables, caps.env, (names) => (name) => names.includes(name)),
    ...beyond('skills', skills, caps.skills, (ids) => (ref) => matchesAny(ids, idOf(ref))),
    ...(model && caps.model === false ? ['model: true'] : []),
    ...hostsBeyond(network, caps.network, (host) => expandVariables(host, skill, env)),
  ];
}

type Test = (asked: string) => boolean;
type Network = Skill['permissions']['network'];

function hostsBeyond(asked: Network, cap: Network | undefined, expand: (host: string) => string): string[] {
  if (cap === undefined || cap === true) return [];
  if (asked === true) return ['network: true'];
  const allowed = cap.flatMap((grant) => hostRule(grant) ?? []);
  const isAllowed = ({ host, methods }: HostGrant): boolean => {
    const rule = hostRule({ host: expand(host), methods });
    // What is not a host allows no request.
    if (!rule) return true;
    const covering = allowed.filter((wide) => coversAddress(wide, rule));
    return methods.every((method) => covering.some((wide) => wide.methods.includes(method)));
  };
  return asked
    .filter((grant) => !isAllowed(grant))
    .map(({ host, methods }) => `network: ${host} (${methods.join(', ')})`);
}

const AMOUNTS = [
  ['timeout', 'timeoutMs'],
  ['memory', 'memoryBytes'],
  ['concurrency', 'concurrency'],
] as const;

/** Amounts above a cap are lowered to it, since the skill may well work with less. */
export function lowerToCaps(skill: Skill, caps: Caps): { skill: Skill; lowered: string[] } {
  const over = AMOUNTS.filter(([key, field]) => (skill[field] ?? 0) > (caps[key] ?? Infinity));
  const changes = Object.fromEntries(over.map(([key, field]) => [field, caps[key]]));
  return { skill: over.length > 0 ? { ...skill, ...changes } : skill, lowered: over.map(([key]) => key) };
}
