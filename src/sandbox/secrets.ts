import type { Json } from '../core/json.ts';
import type { Skill } from '../skill/definition.ts';
import { TEXT_LIMITS } from './limits.ts';

type Granted = Pick<Skill, 'permissions'>;

/** Puts in the value of each `${VAR}` that `permissions.env` names and that is set. Others stay as written. */
export function expandVariables(text: string, skill: Granted, env: NodeJS.ProcessEnv): string {
  return text.replace(/\$\{(\w+)\}/g, (written, name: string) =>
    skill.permissions.env.includes(name) ? (env[name] ?? written) : written,
  );
}

export function expandConfig(value: Json, skill: Granted, env: NodeJS.ProcessEnv): Json {
  if (typeof value === 'string') return expandVariables(value, skill, env);
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => expandConfig(item, skill, env));
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key, expandConfig(item, skill, env)]),
  );
}

export function grantedVariables(skill: Granted, env: NodeJS.ProcessEnv): Record<string, string> {
  return Object.fromEntries(
    skill.permissions.env.flatMap((name) => (env[name] === undefined ? [] : [[name, env[name]]])),
  );
}

/** Hides the values of a skill's granted variables, also line by line and in the usual encodings. */
export function secretMask(skill: Granted, env: NodeJS.ProcessEnv): (text: string) => string {
  const spellings = Object.values(grantedVariables(skill, env))
    .filter((secret) => secret.length >= TEXT_LIMITS.shortestSecret)
    .flatMap((secret) => [
      secret,
      ...secret.split(/\r?\n/).filter((line) => line.length >= TEXT_LIMITS.shortestSecret),
      JSON.stringify(secret).slice(1, -1),
      encodeURIComponent(secret),
      Buffer.from(secret).toString('base64'),
    ]);
  const longestFirst = [...new Set(spellings)].sort((a, b) => b.length - a.length);
  return (text) => longestFirst.reduce((masked, secret) => masked.replaceAll(secret, '***'), text);
}
