import type { Call, Secrets } from '../core/call.ts';
import { type ErrorBody, Failure } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import type { Skill } from '../skill/skill.ts';
import { TEXT_LIMITS } from './limits.ts';

const MASK = '***';

/** `${VAR}` or `${secrets.NAME}` in the value of a grant's header. */
export const HEADER_PLACEHOLDER = /\$\{(secrets\.)?([\w.-]+)\}/g;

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

/** The part of a call's secrets that the skill's code may read. */
export function grantedSecrets({ secrets }: Call, { permissions }: Granted): Secrets | undefined {
  if (!secrets || permissions.secrets.length === 0) return undefined;
  return Object.fromEntries(Object.entries(secrets).filter(([name]) => permissions.secrets.includes(name)));
}

/** The variables and per-call secrets that a skill uses, in its code or in the headers of its grants. */
export function credentialNames({ permissions }: Granted): { env: string[]; secrets: string[] } {
  const names = { env: [...permissions.env], secrets: [...permissions.secrets] };
  const grants = permissions.network === true ? [] : permissions.network;
  for (const template of grants.flatMap(({ headers = {}, query = {} }) =>
    [headers, query].flatMap(Object.values<string>),
  ))
    for (const [, isSecret, name = ''] of template.matchAll(HEADER_PLACEHOLDER))
      names[isSecret ? 'secrets' : 'env'].push(name);
  return { env: [...new Set(names.env)], secrets: [...new Set(names.secrets)] };
}

export function secretsOf(skill: Granted, env: NodeJS.ProcessEnv): string[] {
  return Object.values(grantedVariables(skill, env)).filter(isMaskable);
}

export function secretMask(skill: Granted, env: NodeJS.ProcessEnv): (text: string) => string {
  return maskOf(secretsOf(skill, env));
}

/** How many per-call secrets a worker's output is still searched for after their calls have ended. */
const RECENT_SECRETS = 64;

export function withRecent(recent: readonly string[], secrets: readonly string[]): readonly string[] {
  const added = secrets.filter((secret) => !recent.includes(secret));
  return added.length === 0 ? recent : [...recent, ...added].slice(-RECENT_SECRETS);
}

const masks = new WeakMap<readonly string[], (text: string) => string>();

export function maskText(text: string, secrets: readonly string[]): string {
  if (secrets.length === 0) return text;
  if (!masks.has(secrets)) masks.set(secrets, maskOf(secrets));
  return masks.get(secrets)!(text);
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
  const variants = secrets.filter(isMaskable).flatMap((secret) => [
    secret,
    ...secret.split(/\r?\n/).filter(isMaskable),
    JSON.stringify(secret).slice(1, -1),
    // The round trip replaces a lone surrogate, on which this would throw.
    encodeURIComponent(Buffer.from(secret).toString()),
    Buffer.from(secret).toString('base64'),
  ]);
  const longestFirst = [...new Set(variants)].sort((a, b) => b.length - a.length);
  return (text) =>
    longestFirst.reduce((masked, secret) => maskTruncated(masked.replaceAll(secret, MASK), secret), text);
}

function maskTruncated(text: string, secret: string): string {
  if (!text.includes('…')) return text;
  const prefix = secret.slice(0, TEXT_LIMITS.shortestSecret);
  const maskEnd = (part: string): string => {
    let start = part.indexOf(prefix, part.length - secret.length);
    while (start !== -1 && !secret.startsWith(part.slice(start))) start = part.indexOf(prefix, start + 1);
    return start === -1 ? part : part.slice(0, start) + MASK;
  };
  const parts = text.split('…');
  return [...parts.slice(0, -1).map(maskEnd), parts.at(-1)].join('…');
}

export function isMaskable(secret: string): boolean {
  return secret.length >= TEXT_LIMITS.shortestSecret;
}

/** These two are tested against a name in lower case, without separators. */
const CREDENTIAL_NAME =
  /(passw(or)?d(confirm(ation)?|hash)?|passphrase|passcode|secret|token|credential|authorization|cookie|(api|access|secret|private|signing|encryption|subscription|licen[sc]e|auth)key|connectionstring|密码|口令|密钥|令牌)(s(?<!tokens)|\d*)$/;
const CURSOR_NAME = /(page|next|continuation|pagination|sync|cursor|idempotency|max)token$/;
/** Too short to match inside a word: `pin`, `card_pin` or `cardPin`, but not `spin`. */
const CREDENTIAL_WORD =
  /(?:^|[^a-z])(?:auth|bearer|jwt|otp|pin|pwd|cvv|cvc)$|(?:^|[^A-Z])(?:AUTH|JWT|OTP|PIN|PWD|CVV|CVC)$|(?:Auth|Bearer|Jwt|Otp|Pin|Pwd|Cvv|Cvc)$/;

export function isCredentialName(name: string): boolean {
  const letters = lettersOf(name);
  return (CREDENTIAL_NAME.test(letters) && !CURSOR_NAME.test(letters)) || CREDENTIAL_WORD.test(name);
}

export function lettersOf(name: string): string {
  return name.toLowerCase().replace(/[\s_.-]/g, '');
}
