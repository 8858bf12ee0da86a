import { Type, type TRef, type TSchema } from '@sinclair/typebox';
import { ERRORS } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';

export const RefParams = Type.Object({
  ref: Type.String({ description: '`id`, `id@1.2.0` or `id@RANGE`' }),
});

export const AnyObject = Type.Unsafe<JsonObject>({ type: 'object' });

const Issue = Type.Object({ path: Type.String(), expected: Type.String(), received: Type.String() });

export const Issues = Type.Array(Issue);

const ErrorBody = Type.Object({
  code: Type.String({ description: `${Object.keys(ERRORS).join(', ')}, or a skill's own code` }),
  action: Type.String({ enum: [...new Set(Object.values(ERRORS).map(({ action }) => action))] }),
  message: Type.String(),
  issues: Type.Optional(Issues),
  step: Type.Optional(Type.String()),
  cause: Type.Optional(Type.Object({}, { description: "The failed step's own error" })),
  outcome_unknown: Type.Optional(Type.Boolean({ description: 'The effects may or may not have happened' })),
});

const ErrorAnswer = Type.Object(
  { success: Type.Literal(false), error: ErrorBody },
  { $id: 'ErrorAnswer', description: 'What went wrong, and what to do next' },
);

const Result = Type.Object(
  {
    id: Type.String(),
    skill: Type.String(),
    version: Type.String(),
    success: Type.Literal(true),
    data: Type.Unknown(),
    execution_ms: Type.Number(),
    model_output: Type.Optional(Type.Unknown({ description: "The short form, for a model's context" })),
    repairs: Type.Optional(Type.Array(Type.Object({ path: Type.String(), message: Type.String() }))),
    files: Type.Optional(
      Type.Array(
        Type.Object({ path: Type.String(), size: Type.Integer(), sha256: Type.String(), url: Type.String() }),
      ),
    ),
    steps: Type.Optional(
      Type.Array(Type.Object({ id: Type.String(), skill: Type.String(), outcome: Type.String() })),
    ),
    attempts: Type.Optional(Type.Integer()),
  },
  { $id: 'Result', description: "The skill's result" },
);

export const SHARED_SCHEMAS: TSchema[] = [ErrorAnswer, Result];
export const ErrorRef: TRef = Type.Ref('ErrorAnswer');
export const ResultRef: TRef = Type.Ref('Result');
