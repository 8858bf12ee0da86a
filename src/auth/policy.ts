import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import type { Problem } from '../core/errors.ts';
import { isWithin, realPath } from '../core/files.ts';
import { idOf } from '../core/ref.ts';
import { coversAddress, parseHostRule } from '../sandbox/confine/hosts.ts';
import { createPathGuard, type PathGuard } from '../sandbox/confine/path-guard.ts';
import { credentialNames, expandVariables } from '../sandbox/secrets.ts';
import { headOf } from '../schema/values.ts';
import { type ApprovalRule, toApprovalRule } from '../skill/approval.ts';
import { hasOwnEffects, type HostGrant, type Skill } from '../skill/skill.ts';
import {
  type ApprovalEntry,
  type Caps,
  ISOLATION_LEVELS,
  type OAuthRule,
  readPolicyFile,
  type SkillRule,
  type WorkspaceRule,
} from './policy-file.ts';
import { isServiceVariable, variableFiles } from './variables.ts';

export interface Policy {
  /** Private addresses, ranges and host names that `fetch` is allowed to reach. */
  readonly privateAddresses: readonly string[];
  /** A new object after each reload. */
  readonly workspaces: WorkspaceRule;
  readonly oauthRules: readonly OAuthRule[];
  /** Returns the skill with rules and caps applied and paths resolved, or no skill if it requests a forbidden grant. */
  apply(this: void, skill: Skill): { skill?: Skill; problems: Problem[] };
  /** Reads the file again, for later uses of the members above. If it is invalid, this throws and changes nothing. */
  reload(): void;
}

interface PolicyOptions {
  file?: string;
  dataDir: string;
  /** The skill root folders. They are never writable, since a skill could then grant itself any permission. */
  roots?: readonly string[];
  env: NodeJS.ProcessEnv;
}

const PATH_MAX = 4096;

type ReportProblem = (severity: Problem['severity'], message: string, grantKey?: string) => void;

/** Throws if the policy file is invalid. Without a file there are no caps, but protected paths are still denied. */
export function loadPolicy({ file, dataDir, roots = [], env }: PolicyOptions): Policy {
  const read = () => ({ private_addresses: [], workspaces: {}, ...(file ? readPolicyFile(file) : {}) });
  let current = read();
  const currentFile = () => current;
  const guard = createPathGuard({ dataDir, env, neverWritten: [...roots, ...(file ? [file] : [])] });
  const keyFiles = variableFiles(env).filter(([name]) => isServiceVariable(name));
  const pathGuard: PathGuard = (path, access) =>
    guard(path, access) ??
    (keyFiles.some(([, keyFile]) => isWithin(realPath(resolve(keyFile)), realPath(path)))
      ? "the service's keys"
      : undefined);
  const home = env.HOME || homedir();

  const apply: Policy['apply'] = (loaded) => {
    const { caps = {}, skills: allRules = [] } = current;
    const rules = allRules.filter(({ match = [] }) => matchesAny(match, loaded.id));
    const problems: Problem[] = [];
    const withRules = applyRules(loaded, rules);
    const { id, version, source } = withRules;
    const report: ReportProblem = (severity, message, grantKey) => {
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

    const { skill, lowered } = lowerToCaps(withRealPaths(withRules, home, pathGuard, report), caps);
    for (const key of lowered) report('warning', `${key} is above the policy's cap, and was lowered to it`);
    checkEnvAndHosts(skill, report);
    for (const grant of grantsExceedingCaps(skill, caps.permissions, env))
      report('error', `the policy file does not allow permissions.${grant}`, grant.split(':')[0]);
    if (problems.some(({ severity }) => severity === 'error')) return { problems };
    const approvals = currentApprovals(skill, currentFile);
    // Always a new object: the sandbox caches a skill's variables by identity, and a reload may have changed them.
    return {
      skill: { ...[caps, ...rules].reduce(impose, skill), approvals, timeoutCapMs: caps.timeout },
      problems,
    };
  };
  return {
    get privateAddresses() {
      return current.private_addresses;
    },
    get workspaces() {
      return current.workspaces;
    },
    get oauthRules() {
      return current.oauth ?? [];
    },
    apply,
    reload: () => void (current = read()),
  };
}

/** Resolves symlinks once, so that the kernel is given the same paths that were checked. */
function withRealPaths(skill: Skill, home: string, pathGuard: PathGuard, report: ReportProblem): Skill {
  const { permissions } = skill;
  if (permissions.read.length + permissions.write.length === 0) return skill;
  const resolvePaths = (access: 'read' | 'write'): string[] =>
    permissions[access].flatMap((declared) => {
      const grant = `permissions.${access}: ${headOf(declared, 200)}`;
      const path = declared.replace(/^~(?=\/|$)/, () => home);
      if (!isAbsolute(path) || path.length > PATH_MAX || path.includes('\0')) {
        report('error', `${grant} must be an absolute path`, access);
        return [];
      }
      const protectedPath = pathGuard(resolve(path), access);
      if (protectedPath)
        report('error', `${grant} gives access to ${protectedPath}, which no skill may ${access}`, access);
      else if (!existsSync(path))
        report('warning', `${grant} does not exist, so the grant has no effect until it is created`, access);
      return realPath(resolve(path));
    });
  return {
    ...skill,
    permissions: { ...permissions, read: resolvePaths('read'), write: resolvePaths('write') },
  };
}

function checkEnvAndHosts(skill: Skill, report: ReportProblem): void {
  const { env, network } = skill.permissions;
  for (const name of credentialNames(skill).env.filter(isServiceVariable)) {
    const key = env.includes(name) ? 'env' : 'network';
    report(
      'error',
      `permissions.${key}: ${name} is one of the service's own variables, which no skill may read`,
      key,
    );
  }
  for (const grant of network === true ? [] : network)
    if ((grant.headers ?? grant.query) && parseHostRule(grant)?.hostname === '*')
      report(
        'error',
        'permissions.network: query and headers need a named host, or code could send them anywhere',
        'network',
      );
    else if (!grant.host.includes('${') && !parseHostRule(grant))
      report(
        'error',
        `permissions.network: ${grant.host} is not a host; expected a value such as api.example.com:8443`,
        'network',
      );
}

/** Applies the matching rules to a skill that has no `skill.yaml`. Later rules override earlier ones, key by key. */
function applyRules(skill: Skill, rules: readonly SkillRule[]): Skill {
  if (/^skill\.ya?ml$/i.test(skill.source.manifest)) return skill;
  return rules.reduce(applyRule, skill);
}

/** The skill's own rules and the policy's. They are rebuilt on first use after each reload of the file. */
function currentApprovals(
  skill: Skill,
  currentFile: () => { approvals?: readonly ApprovalEntry[] },
): Skill['approvals'] {
  const { id, approvals: own } = skill;
  const hasEffects = hasOwnEffects(skill);
  let file: ReturnType<typeof currentFile> | undefined;
  let rules: readonly ApprovalRule[];
  return () => {
    if (file === currentFile()) return rules;
    file = currentFile();
    return (rules = [...own(), ...approvalRules(id, hasEffects, file.approvals)]);
  };
}

/** `has_effects` looks at the skill's own effects. The skills that call it then inherit the rule. */
function approvalRules(
  id: string,
  hasEffects: boolean,
  entries: readonly ApprovalEntry[] = [],
): ApprovalRule[] {
  return entries
    .filter(({ match = ['*'] }) => matchesAny(match, id))
    .filter(({ has_effects: wanted }) => wanted === undefined || wanted === hasEffects)
    .map(({ agents, ...options }) => ({
      ...toApprovalRule(options),
      appliesToAgent: agents && ((agent) => matchesAny(agents, agent)),
    }));
}

/** These two settings apply to any skill, and can only make it stricter. */
function impose(
  skill: Skill,
  { isolation = 'shared', record = true }: Pick<Caps, 'isolation' | 'record'>,
): Skill {
  const isStricter = ISOLATION_LEVELS.indexOf(isolation) > ISOLATION_LEVELS.indexOf(skill.isolation);
  return { ...skill, isolation: isStricter ? isolation : skill.isolation, record: skill.record && record };
}

function applyRule(skill: Skill, rule: SkillRule): Skill {
  return {
    ...skill,
    permissions: rule.permissions ?? skill.permissions,
    timeoutMs: rule.timeout ?? skill.timeoutMs,
    memoryBytes: rule.memory ?? skill.memoryBytes,
    isolation: rule.isolation ?? skill.isolation,
    dependencies: rule.dependencies ?? skill.dependencies,
    // Only for SKILL.md skills: a workflow file can declare these itself.
    ...(skill.source.skillMdBody !== undefined && {
      version: rule.version ?? skill.version,
      inputSchema: rule.input_schema ?? skill.inputSchema,
      outputSchema: rule.output_schema ?? skill.outputSchema,
    }),
  };
}

/** Lists the grants that exceed the caps, in manifest syntax. A permission with no cap is unrestricted. */
function grantsExceedingCaps(skill: Skill, caps: Caps['permissions'] = {}, env: NodeJS.ProcessEnv): string[] {
  const { read, write, network, model, browser, skills } = skill.permissions;
  const { env: variables, secrets } = credentialNames(skill);
  const within = (folders: readonly string[]) => (path: string) =>
    folders.some((folder) => isWithin(path, realPath(folder)));
  const exceeding = <Cap>(
    key: string,
    requested: readonly string[],
    cap: Cap | undefined,
    allows: (cap: Cap) => (value: string) => boolean,
  ) =>
    cap === undefined ? [] : requested.filter((each) => !allows(cap)(each)).map((each) => `${key}: ${each}`);
  return [
    ...exceeding('read', read, caps.read, (folders) => within([...folders, ...(caps.write ?? [])])),
    // Write access implies read access, so the read cap also limits writing if there is no write cap.
    ...exceeding('write', write, caps.write ?? caps.read, within),
    ...exceeding('env', variables, caps.env, (names) => (name) => names.includes(name)),
    ...exceeding('secrets', secrets, caps.secrets, (names) => (name) => names.includes(name)),
    ...exceeding('skills', skills, caps.skills, (ids) => (ref) => matchesAny(ids, idOf(ref))),
    ...(model && caps.model === false ? ['model: true'] : []),
    ...(browser && caps.browser === false ? ['browser: true'] : []),
    ...hostsExceedingCap(network, caps.network, (host) => expandVariables(host, skill, env)),
  ];
}

type Network = Skill['permissions']['network'];

function hostsExceedingCap(
  requested: Network,
  cap: Network | undefined,
  expand: (host: string) => string,
): string[] {
  if (cap === undefined || cap === true) return [];
  if (requested === true) return ['network: true'];
  const allowed = cap.flatMap((grant) => parseHostRule(grant) ?? []);
  const isAllowed = ({ host, methods }: HostGrant): boolean => {
    const rule = parseHostRule({ host: expand(host), methods });
    // An invalid host matches no request, so it cannot exceed the cap.
    if (!rule) return true;
    const covering = allowed.filter((allowedRule) => coversAddress(allowedRule, rule));
    return methods.every((method) => covering.some((allowedRule) => allowedRule.methods.includes(method)));
  };
  return requested
    .filter((grant) => !isAllowed(grant))
    .map(({ host, methods }) => `network: ${host} (${methods.join(', ')})`);
}

const NUMERIC_CAPS = [
  ['timeout', 'timeoutMs'],
  ['memory', 'memoryBytes'],
  ['concurrency', 'concurrency'],
] as const;

/** Lowers values that exceed a cap instead of rejecting the skill, since it may work with less. */
function lowerToCaps(skill: Skill, caps: Caps): { skill: Skill; lowered: string[] } {
  const over = NUMERIC_CAPS.filter(([key, field]) => (skill[field] ?? 0) > (caps[key] ?? Infinity));
  const changes = Object.fromEntries(over.map(([key, field]) => [field, caps[key]]));
  return { skill: over.length > 0 ? { ...skill, ...changes } : skill, lowered: over.map(([key]) => key) };
}

/** Patterns contain only word characters, `-` and the wildcard `*`, so they need no escaping. */
function matchesAny(patterns: readonly string[], name: string): boolean {
  return patterns.some((pattern) => new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(name));
}
