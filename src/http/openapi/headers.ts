import { Type } from '@sinclair/typebox';

const header = (description: string, options?: object) => Type.String({ description, ...options });

/** The headers that a route can name in its `requestHeaders`. */
export const REQUEST_HEADERS = {
  Prefer: header('Run the call as a job, and respond with 202', { enum: ['respond-async'] }),
  'Idempotency-Key': header('A repeat with the same key gets the first result, and runs nothing'),
  'X-Skill-Context': header("A JSON object for `ctx.context`. Its keys win over the body's"),
  'X-Skill-Secrets': header('Credentials for this call, as a JSON object of strings'),
  'X-Session-Id': header('Keeps a conversation on one version during a canary release'),
  'Last-Event-ID': header('Resume after this event'),
} as const;

export const CONTEXT_HEADERS = ['X-Skill-Context', 'X-Skill-Secrets', 'X-Session-Id'] as const;
export const CALL_HEADERS = ['Idempotency-Key', ...CONTEXT_HEADERS] as const;
