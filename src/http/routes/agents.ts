import { Type } from '@sinclair/typebox';
import { type AgentKeys, generateAgentKey } from '../../auth/agents.ts';
import { deleteAgent, describeAgent, findAgent, putAgent, rotateKey } from '../../releases/agents.ts';
import type { Releases } from '../../releases/releases.ts';
import { versionUsage } from '../../releases/rollout.ts';
import type { App } from '../request.ts';
import { closed, config, Name, Names, Status, tags, Text, Time, versionId } from '../schemas.ts';

const Pin = Type.Object({
  range: Type.String(),
  version: Type.String(),
  digest: Type.String(),
  sub_skills: Type.Array(Type.Object(versionId)),
});
const Pins = Type.Object({}, { additionalProperties: Pin, description: 'By skill id' });
const Agent = Type.Object({ name: Type.String(), pins: Pins, created_at: Time, updated_at: Time });
const Keyed = Type.Composite([
  Agent,
  Type.Object({ key: Type.Optional(Type.String({ description: 'Shown only once' })) }),
]);
const params = Type.Object({ name: Name });

const Ranges = Type.Unsafe<Record<string, string>>({
  type: 'object',
  additionalProperties: Text,
  maxProperties: 10_000,
  examples: [{ query_order_status: '^1' }],
});

const schemas = {
  put: {
    tags,
    summary: "Make an agent, or resolve an existing agent's pins anew",
    params,
    body: Type.Object({ skills: Ranges }, closed),
    response: { 200: Keyed },
  },
  rotate: { tags, summary: "Replace an agent's key", params, response: { 200: Keyed } },
  remove: {
    tags,
    summary: 'Delete an agent and its key',
    params,
    response: { 200: Type.Object({ deleted: Type.String() }) },
  },
  get: { tags, summary: "Show an agent's pins", params, response: { 200: Agent } },
  list: {
    tags,
    summary: 'List the agents and their pins',
    response: { 200: Type.Object({ agents: Type.Array(Agent) }) },
  },
  usage: {
    tags,
    summary: 'List the pinned versions, each with the agents that use it',
    response: {
      200: Type.Object({
        versions: Type.Array(Type.Object({ ...versionId, status: Status, agents: Names })),
      }),
    },
  },
};

export function agentRoutes(app: App, { writer }: Releases, agentKeys: AgentKeys): void {
  app.put('/v1/agents/:name', { config, schema: schemas.put }, async ({ params: { name }, body, ip }) => {
    const { key, keyHash } = generateAgentKey();
    const agent = await writer.write({ action: 'agent.put', subject: name, from: ip }, (draft) =>
      putAgent(draft, name, body.skills, keyHash),
    );
    return agentKeys.agentForKey(keyHash) === undefined ? agent : { ...agent, key };
  });

  app.post(
    '/v1/agents/:name/rotate',
    { config, schema: schemas.rotate },
    async ({ params: { name }, ip }) => {
      const { key, keyHash } = generateAgentKey();
      const action = { action: 'agent.rotate', subject: name, from: ip, detail: {} };
      return { ...(await writer.write(action, (draft) => rotateKey(draft, name, keyHash))), key };
    },
  );

  app.delete('/v1/agents/:name', { config, schema: schemas.remove }, ({ params: { name }, ip }) =>
    writer.write({ action: 'agent.delete', subject: name, from: ip }, (draft) => deleteAgent(draft, name)),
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
