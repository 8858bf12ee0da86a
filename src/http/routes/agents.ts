import { Type } from '@sinclair/typebox';
import { generateKey } from '../../auth/issued-keys.ts';
import { deleteAgent, describeAgent, findAgent, putAgent, rotateKey } from '../../releases/agents.ts';
import { versionUsage } from '../../releases/rollout.ts';
import type { App, HttpServices } from '../request.ts';
import {
  Name,
  noExtraFields,
  ShortString,
  Strings,
  Timestamp,
  versionId,
  VersionStatus,
} from '../schemas.ts';

const config = { access: 'admin' } as const;
const tags = ['admin'];

const Pin = Type.Object({
  range: Type.String(),
  version: Type.String(),
  digest: Type.String(),
  sub_skills: Type.Array(Type.Object(versionId)),
});
const Pins = Type.Object(
  {},
  { additionalProperties: Pin, description: 'Pinned versions, keyed by skill id' },
);
const Agent = Type.Object({
  name: Type.String(),
  pins: Pins,
  workspaces: Type.Boolean(),
  created_at: Timestamp,
  updated_at: Timestamp,
});
const AgentWithKey = Type.Composite([
  Agent,
  Type.Object({
    key: Type.Optional(Type.String({ description: 'The agent API key. It is returned only once' })),
  }),
]);
const params = Type.Object({ name: Name });

const Ranges = Type.Unsafe<Record<string, string>>({
  type: 'object',
  additionalProperties: ShortString,
  maxProperties: 10_000,
  examples: [{ query_order_status: '^1' }],
});

const schemas = {
  put: {
    tags,
    operationId: 'putAgent',
    summary: "Create an agent, or resolve an existing agent's pinned versions again",
    params,
    body: Type.Object(
      { skills: Ranges, workspaces: Type.Optional(Type.Boolean({ description: 'Let it use workspaces' })) },
      noExtraFields,
    ),
    response: { 200: AgentWithKey },
  },
  rotate: {
    tags,
    operationId: 'rotateAgentKey',
    summary: "Rotate an agent's key",
    params,
    response: { 200: AgentWithKey },
  },
  remove: {
    tags,
    operationId: 'deleteAgent',
    summary: 'Delete an agent and its key',
    params,
    response: { 200: Type.Object({ deleted: Type.String() }) },
  },
  get: {
    tags,
    operationId: 'getAgent',
    summary: "Get an agent's pinned versions",
    params,
    response: { 200: Agent },
  },
  list: {
    tags,
    operationId: 'listAgents',
    summary: 'List agents and their pinned versions',
    response: { 200: Type.Object({ agents: Type.Array(Agent) }) },
  },
  usage: {
    tags,
    operationId: 'listVersionUsage',
    summary: 'List pinned versions and the agents that use them',
    response: {
      200: Type.Object({
        versions: Type.Array(Type.Object({ ...versionId, status: VersionStatus, agents: Strings })),
      }),
    },
  },
};

export function agentRoutes(app: App, { releases: { writer }, issuedKeys }: HttpServices): void {
  app.put('/v1/agents/:name', { config, schema: schemas.put }, async ({ params: { name }, body, actor }) => {
    const { key, keyHash } = generateKey();
    const agent = await writer.write({ action: 'agent.put', subject: name, ...actor }, (draft) =>
      putAgent(draft, name, body, keyHash),
    );
    // An existing agent keeps its key, so the new key is returned only if it was stored.
    return issuedKeys.callers.has(keyHash) ? { ...agent, key } : agent;
  });

  app.post(
    '/v1/agents/:name/rotate',
    { config, schema: schemas.rotate },
    async ({ params: { name }, actor }) => {
      const { key, keyHash } = generateKey();
      const action = { action: 'agent.rotate', subject: name, ...actor, detail: {} };
      return { ...(await writer.write(action, (draft) => rotateKey(draft, name, keyHash))), key };
    },
  );

  app.delete('/v1/agents/:name', { config, schema: schemas.remove }, ({ params: { name }, actor }) =>
    writer.write({ action: 'agent.delete', subject: name, ...actor }, (draft) => deleteAgent(draft, name)),
  );

  app.get('/v1/agents/:name', { config, schema: schemas.get }, async ({ params: { name } }) =>
    describeAgent(name, findAgent((await writer.draft()).records, name)),
  );

  app.get('/v1/agents', { config, schema: schemas.list }, async () => {
    const all = [...(await writer.draft()).records.agents].sort(([a], [b]) => a.localeCompare(b));
    return { agents: all.map(([name, agent]) => describeAgent(name, agent)) };
  });

  app.get('/v1/usage', { config, schema: schemas.usage }, async () => ({
    versions: versionUsage(await writer.draft()),
  }));
}
