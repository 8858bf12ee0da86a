import { type ErrorBody, Failure } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import type { Skill } from '../skill/skill.ts';
import { TEXT_LIMITS } from './limits.ts';

const MASK = '***';

type Granted = Pick<Skill, 'permissions'>;

/** Expands each `${VAR}` that is listed in `permissions.env` and is set. Others are left unchanged. */
export function expandVariables(text: string, skill: Granted, env: NodeJS.ProcessEnv): string {
  return text.replace(/\$\{(\w+)\}/g, (placeholder, name: string) =>
    skill.permissions.env.includes(name) ? (env[name] ?? placeholder) : placeholder,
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

export function secretsOf(skill: Granted, env: NodeJS.ProcessEnv): string[] {
  return Object.values(grantedVariables(skill, env)).filter(isMaskable);
}

export function secretMask(skill: Granted, env: NodeJS.ProcessEnv): (text: string) => string {
  return maskOf(secretsOf(skill, env));
}

/** A validation error quotes the rejected value, which may be a secret. So can the error of a sub-skill. */
export function maskFailure(failure: Failure, secrets: readonly string[]): Failure {
  if (secrets.length === 0) return failure;
  const mask = maskOf(secrets);
  const maskBody = ({ message, issues, cause, ...rest }: ErrorBody): ErrorBody => ({
    ...rest,
    message: mask(message),
    ...(issues && {
      issues: issues.map((issue) => ({ ...issue, path: mask(issue.path), received: mask(issue.received) })),
    }),
    ...(cause && { cause: maskBody(cause) }),
  });
  const { body, detail, transient, interrupted } = failure;
  return Failure.fromBody(maskBody(body)).with({ detail: detail && mask(detail), transient, interrupted });
}

/** Masks each secret, each of its lines, its common encodings, and any prefix left by truncation. */
function maskOf(secrets: readonly string[]): (text: string) => string {
  const variants = secrets
    .filter(isMaskable)
    .flatMap((secret) => [
      secret,
      ...secret.split(/\r?\n/).filter(isMaskable),
      JSON.stringify(secret).slice(1, -1),
      encodeURIComponent(secret),
      Buffer.from(secret).toString('base64'),
    ]);
  const longestFirst = [...new Set(variants)].sort((a, b) => b.length - a.length);
  return (text) =>
    longestFirst.reduce((masked, secret) => maskTruncated(masked.replaceAll(secret, MASK), secret), text);
}

function maskTruncated(text: string, secret: string): string {
  const prefix = secret.slice(0, TEXT_LIMITS.shortestSecret);
  const maskEnd = (part: string): string => {
    let start = part.indexOf(prefix, part.length - secret.length);
    while (start !== -1 && !secret.startsWith(part.slice(start))) start = part.indexOf(prefix, start + 1);
    return start === -1 ? part : part.slice(0, start) + MASK;
  };
  const parts = text.split('…');
  return [...parts.slice(0, -1).map(maskEnd), parts.at(-1)].join('…');
}

function isMaskable(secret: string): boolean {
  return secret.length >= TEXT_LIMITS.shortestSecret;
}
