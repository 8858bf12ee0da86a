import { type TObject, type TRef, type TSchema, Type } from '@sinclair/typebox';
import ms, { type StringValue } from 'ms';
import { ERRORS, Failure } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import type { LogQuery } from '../history/log.ts';
import { ID_PATTERN } from '../skill/identity.ts';

export const RefParams = Type.Object({
  ref: Type.String({ description: 'A skill reference: `id`, `id@1.2.0` or `id@RANGE`' }),
});

export const AnyObject = Type.Unsafe<JsonObject>({ type: 'object', additionalProperties: true });
export const Binary = Type.String({ format: 'binary' });

/** It has no `type`, because a schema error would quote the value. `mergeSecrets` validates it. */
export const SecretsField = Type.Unknown({
  description: 'Credentials for this call, as an object of strings. They are never stored in clear',
});

const Issue = Type.Object({ path: Type.String(), expected: Type.String(), received: Type.String() });

export const Issues = Type.Array(Issue);

export const ErrorBody = Type.Object({
  code: Type.String({
    description: `${Object.keys(ERRORS).join(', ')}, or a custom code defined by the skill`,
  }),
  action: Type.String({ enum: [...new Set(Object.values(ERRORS).map(({ action }) => action))] }),
  message: Type.String(),
  issues: Type.Optional(Issues),
  step: Type.Optional(Type.String()),
  cause: Type.Optional(
    Type.Object({}, { additionalProperties: true, description: 'The error of the step that failed' }),
  ),
  outcome_unknown: Type.Optional(
    Type.Boolean({ description: 'True if the side effects may or may not have happened' }),
  ),
  effects: Type.Optional(
    Type.Array(
      Type.Object({
        skill: Type.Optional(Type.String()),
        method: Type.Optional(Type.String()),
        host: Type.Optional(Type.String()),
        outcome: Type.String({ enum: ['succeeded', 'refused', 'unknown'] }),
        count: Type.Optional(Type.Integer()),
      }),
      { description: 'The skills and requests with side effects that the call started' },
    ),
  ),
});

const ErrorResponse = Type.Object(
  { success: Type.Literal(false), error: ErrorBody },
  { $id: 'ErrorAnswer', description: 'The error, and the recommended action' },
);

export const Steps = Type.Array(
  Type.Object({ id: Type.String(), skill: Type.String(), outcome: Type.String() }),
);

export const ApprovalLink = Type.Object({
  id: Type.String(),
  url: Type.String({ description: "The approval's page in the console" }),
  expires_at: Type.String({ format: 'date-time' }),
});

export const Result = Type.Object(
  {
    id: Type.String(),
    skill: Type.String(),
    version: Type.String(),
    success: Type.Literal(true),
    data: Type.Unknown(),
    execution_ms: Type.Number(),
    links: Type.Optional(
      Type.Record(Type.String(), Type.String(), { description: 'The URLs of other pages, such as `next`' }),
    ),
    model_output: Type.Optional(
      Type.Unknown({ description: "A short form of `data` for a model's context" }),
    ),
    repairs: Type.Optional(Type.Array(Type.Object({ path: Type.String(), message: Type.String() }))),
    files: Type.Optional(
      Type.Array(
        Type.Object({ path: Type.String(), size: Type.Integer(), sha256: Type.String(), url: Type.String() }),
      ),
    ),
    steps: Type.Optional(Steps),
    attempts: Type.Optional(Type.Integer()),
  },
  { $id: 'Result', description: "The skill's result" },
);

export const SHARED_SCHEMAS: TSchema[] = [ErrorResponse, Result];
export const ErrorRef: TRef = Type.Ref('ErrorAnswer');
export const ResultRef: TRef = Type.Ref('Result');

export const noExtraFields = { additionalProperties: false } as const;

export const Name = Type.String({ pattern: ID_PATTERN.source });
export const ShortString = Type.String({ maxLength: 320 });
export const Timestamp = Type.String({ format: 'date-time' });

/** The fields that identify a skill version. */
export const versionId = { id: Type.String(), version: Type.String(), digest: Type.String() };
export const Strings = Type.Array(Type.String());
export const VersionStatus = Type.String({ enum: ['active', 'deprecated', 'revoked'] });

export const CURSOR_DESCRIPTION = 'The `next_cursor` from the previous page';
export const NextCursor = Type.Union([Type.String(), Type.Null()]);

/** The query parameters of routes that list a log. */
export const paging = {
  limit: Type.Optional(Type.Integer({ minimum: 1, maximum: 1000, default: 100 })),
  cursor: Type.Optional(Type.String({ pattern: '^\\d{1,16}$', description: CURSOR_DESCRIPTION })),
  since: Type.Optional(
    Type.String({
      maxLength: 40,
      description: 'Only entries since this ISO 8601 time, or within a duration such as `24h`',
    }),
  ),
};

export function pageSchema(name: string, entry: TSchema): TObject {
  return Type.Object({ [name]: Type.Array(entry), next_cursor: NextCursor });
}

/** Converts the `paging` parameters to a log query. Other filters are passed through unchanged. */
export function toLogQuery<Query extends { limit?: number; since?: string }>(
  query: Query,
): Query & Omit<LogQuery, 'where'> {
  const { limit = 100, since } = query;
  if (since === undefined) return { ...query, limit };
  const sinceMs = /^\d{1,4}[smhd]$/.test(since)
    ? Date.now() - ms(since as StringValue)
    : Date.parse(/^\d{4}-\d\d-\d\d/.test(since) ? since : '');
  if (Number.isNaN(sinceMs))
    throw new Failure(
      'INVALID_PARAMS',
      'since must be an ISO 8601 time, or a duration such as 30m, 24h or 7d.',
    );
  return { ...query, limit, sinceMs };
}

export const Matches = Type.Array(
  Type.Object({
    id: Type.String(),
    version: Type.String(),
    score: Type.Number({
      description: 'Greater than 1 if a routing keyword matched, otherwise less than 1',
    }),
    reason: Type.String(),
  }),
);
