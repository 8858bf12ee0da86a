import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import type { Problem } from '../core/problem.ts';
import { hostRule } from '../sandbox/confine/hosts.ts';
import { offLimits, type OffLimits } from '../sandbox/confine/off-limits.ts';
import { realPath } from '../core/paths.ts';
import type { Skill } from '../skill/definition.ts';
import { beyondCaps, lowerToCaps } from './policy/caps.ts';
import { readPolicyFile } from './policy/file.ts';
import { applyRules } from './policy/rules.ts';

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
  const reaches = offLimits({ dataDir, env, neverWritten: [...roots, ...(file ? [file] : [])] });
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
function withRealPaths(skill: Skill, home: string, reaches: OffLimits, note: Note): Skill {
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
    if (!grant.host.includes('${') && !hostRule(grant))
      note(
        'error',
        `permissions.network: ${grant.host} is not a host, such as api.example.com:8443`,
        'network',
      );
}
