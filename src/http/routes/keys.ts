import { Type } from '@sinclair/typebox';
import { generateKey } from '../../auth/issued-keys.ts';
import { OPERATOR_ROLES, type OperatorRole } from '../../core/call.ts';
import { createKey, describeKey, revokeKey } from '../../releases/keys.ts';
import type { App, HttpServices } from '../request.ts';
import { noExtraFields, Timestamp } from '../schemas.ts';

const config = { access: 'admin' } as const;
const tags = ['sign-in'];

const name = Type.String({
  pattern: '^[\\p{L}\\p{N}][\\p{L}\\p{N}_.@+-]{0,63}$',
  description: 'Whose key it is, such as a user name or an email address. The audit log shows it',
  examples: ['alice'],
});
const role = Type.Unsafe<OperatorRole>({ type: 'string', enum: OPERATOR_ROLES, examples: ['viewer'] });
const key = { name: Type.String(), role, created_at: Timestamp, created_by: Type.String() };

const create = {
  tags,
  operationId: 'createKey',
  summary: 'Create a named key',
  body: Type.Object({ name, role }, noExtraFields),
  response: { 201: Type.Object({ ...key, key: Type.String({ description: 'It is returned only once' }) }) },
};

const list = {
  tags,
  operationId: 'listKeys',
  summary: 'List the named keys',
  response: { 200: Type.Object({ keys: Type.Array(Type.Object(key)) }) },
};

const revoke = {
  tags,
  operationId: 'revokeKey',
  summary: 'Revoke a named key, and end its browser sessions',
  params: Type.Object({ name }),
  response: { 200: Type.Object({ deleted: Type.String() }) },
};

export function keyRoutes(app: App, { releases: { writer } }: HttpServices): void {
  app.post('/v1/keys', { config, schema: create }, async ({ body: { name, role }, actor }, reply) => {
    const { key, keyHash } = generateKey();
    const created = await writer.write({ action: 'key.create', subject: name, ...actor }, (draft) =>
      createKey(draft, name, { keyHash, role, createdBy: actor.who }),
    );
    return reply.code(201).send({ ...created, key });
  });

  app.get('/v1/keys', { config, schema: list }, async () => {
    const all = [...(await writer.draft()).records.keys].sort(([a], [b]) => a.localeCompare(b));
    return { keys: all.map(([name, key]) => describeKey(name, key)) };
  });

  app.delete('/v1/keys/:name', { config, schema: revoke }, ({ params: { name }, actor }) =>
    writer.write({ action: 'key.revoke', subject: name, ...actor }, (draft) => revokeKey(draft, name)),
  );
}
