import { Type, type TObject, type TSchema } from '@sinclair/typebox';
import { ID_PATTERN } from '../../../skill/identity.ts';

export const config = { access: 'admin' } as const;
export const tags = ['admin'];
export const closed = { additionalProperties: false } as const;

export const Name = Type.String({ pattern: ID_PATTERN.source });
export const Text = Type.String({ maxLength: 320 });
export const IdParams = Type.Object({ id: Text });
export const Time = Type.String({ format: 'date-time' });

export const versionId = { id: Type.String(), version: Type.String(), digest: Type.String() };
export const Removed = Type.Object({ removed: Type.Array(Type.Object(versionId)) });
export const Names = Type.Array(Type.String());
export const Status = Type.String({ enum: ['active', 'deprecated', 'revoked'] });

export const paging = {
  limit: Type.Optional(Type.Integer({ minimum: 1, maximum: 1000, default: 100 })),
  cursor: Type.Optional(
    Type.String({ pattern: '^\\d{1,16}$', description: "The previous page's `next_cursor`" }),
  ),
  since: Type.Optional(
    Type.String({ maxLength: 40, description: 'An ISO 8601 time, or a duration such as `24h`' }),
  ),
};

export function pageOf(name: string, entry: TSchema): TObject {
  return Type.Object({ [name]: Type.Array(entry), next_cursor: Type.Union([Type.String(), Type.Null()]) });
}
