import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import type { Problem } from '../core/errors.ts';
import { isWithin, realPath } from '../core/files.ts';
import { idOf } from '../core/ref.ts';
import { coversAddress, parseHostRule } from '../sandbox/confine/hosts.ts';
import { createPathGuard, type PathGuard } from '../sandbox/confine/path-guard.ts';
import { expandVariables } from '../sandbox/secrets.ts';
import type { HostGrant, Skill } from '../skill/skill.ts';
import { type Caps, readPolicyFile, type SkillRule } from './policy-file.ts';

export interface Policy {
  /** Addresses, ranges and host names that `fetch` may reach although they are private. */
  readonly privateAddresses: readonly string[];
  /** The skill as it will run, its paths made real; none if it asks for what it may not have. */
  apply(this: void, skill: Skill): { skill?: Skill; problems: Problem[] };
}

export interface PolicyOptions {
  file?: string;
  dataDir: string;
  /** The skills roots. A skill that could write there could grant itself anything. */
  roots?: readonly string[];
  env: NodeJS.ProcessEnv;
}

const PATH_MAX = 4096;

type Note = (severity: Problem['severity'], message: string, grantKey?: string) => void;

/** Throws if the file has any fault. With no file there are no caps, but some grants are still refused. */
export function loadPolicy({ file, dataDir, roots = [], env }: PolicyOptions): Policy {
  const { caps = {}, skills: rules = [], private_addresses = [] } = file ? readPolicyFile(file) : {};
  const reaches = createPathGuard({ dataDir, env, neverWritten: [...roots, ...(file ? [file] : [])] });
  const home = env.HOME || homedir();

  const apply: Policy['apply'] = (loaded) => {
    const problems: Problem[] = [];
    const ruled = applyRules(loaded, rules);
    const { id, version, source } = ruled;
    const note: Note = (severity, message, grantKey) => {
      const line = grantKey === undefined ? undefined : source.grantLine?.(grantKey);
      problems.push({
        severity,
        file: join(source.folder, source.manifest),
        line,
        message,
        skill: id,
        version,
      });
    };

    const { skill, lowered } = lowerToCaps(withRealPaths(ruled, home, reaches, note), caps);
    for (const key of lowered) note('warning', `${key} is above the policy's cap, and was lowered to it`);
    checkNames(skill, note);
    for (const grant of beyondCaps(skill, caps.permissions, env))
      note('error', `the policy file does not allow permissions.${grant}`, grant.split(':')[0]);
    return problems.some(({ severity }) => severity === 'error') ? { problems } : { skill, problems };
  };
  return { privateAddresses: private_addresses, apply };
}

/** Links are resolved once, here, so that what was checked is what the kernel is given. */
function withRealPaths(skill: Skill, home: string, reaches: PathGuard, note: Note): Skill {
  const { permissions } = skill;
  if (permissions.read.length + permissions.write.length === 0) return skill;
  const real = (access: 'read' | 'write'): string[] =>
    permissions[access].flatMap((typed) => {
      const grant = `permissions.${access}: ${typed.slice(0, 200)}`;
      const path = typed.replace(/^~(?=\/|$)/, () => home);
      if (!isAbsolute(path) || path.length > PATH_MAX || path.includes('\0')) {
        note('error', `${grant} must be an absolute path`, access);
        return [];
      }
      const reached = reaches(resolve(path), access);
      if (reached) note('error', `${grant} reaches ${reached}, which no skill may ${access}`, access);
      else if (!existsSync(path))
        note('warning', `${grant} does not exist, and grants nothing until it does`, access);
      return realPath(resolve(path));
    });
  return { ...skill, permissions: { ...permissions, read: real('read'), write: real('write') } };
}

function checkNames({ permissions: { env, network } }: Skill, note: Note): void {
  for (const name of env.filter((each) => /^SKILLHOST_/i.test(each)))
    note(
      'error',
      `permissions.env: ${name} is one of the service's own variables, which no skill may see`,
      'env',
    );
  for (const grant of network === true ? [] : network)
    if (!grant.host.includes('${') && !parseHostRule(grant))
      note(
        'error',
        `permissions.network: ${grant.host} is not a host, such as api.example.com:8443`,
        'network',
      );
}

/** Gives a skill that has no manifest what the rules for its id say. Of two rules, the later wins, key by key. */
export function applyRules(skill: Skill, rules: readonly SkillRule[]): Skill {
  if (/^skill\.ya?ml$/i.test(skill.source.manifest)) return skill;
  return rules.filter(({ match = [] }) => matchesAny(match, skill.id)).reduce(applyRule, skill);
}

function applyRule(skill: Skill, rule: SkillRule): Skill {
  return {
    ...skill,
    permissions: rule.permissions ?? skill.permissions,
    timeoutMs: rule.timeout ?? skill.timeoutMs,
    memoryBytes: rule.memory ?? skill.memoryBytes,
    dependencies: rule.dependencies ?? skill.dependencies,
    // A workflow file can say these for itself.
    ...(skill.source.skillMdBody !== undefined && {
      version: rule.version ?? skill.version,
      inputSchema: rule.input_schema ?? skill.inputSchema,
      outputSchema: rule.output_schema ?? skill.outputSchema,
    }),
  };
}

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
  const allowed = cap.flatMap((grant) => parseHostRule(grant) ?? []);
  const isAllowed = ({ host, methods }: HostGrant): boolean => {
    const rule = parseHostRule({ host: expand(host), methods });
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

/** Patterns hold only word characters, `-` and `*`, which stands for any text. */
export function matchesAny(patterns: readonly string[], name: string): boolean {
  return patterns.some((pattern) => new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(name));
}
