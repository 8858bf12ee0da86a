import { type Pin, type VersionId, versionIdOf } from '../catalog/release-state.ts';
import { Failure } from '../core/errors.ts';
import type { AdminRecords, AgentRecord, Draft } from './records.ts';

export interface AgentResponse {
  name: string;
  pins: Record<string, { range: string; version: string; digest: string; sub_skills: VersionId[] }>;
  created_at: string;
  updated_at: string;
}

/** Makes the agent with this key, or resolves the pins of one that exists anew and leaves its key alone. */
export function putAgent(
  draft: Draft,
  name: string,
  ranges: Record<string, string>,
  keyHash: string,
): AgentResponse {
  const { agents, firsts } = draft.records;
  const pins = resolvePins(draft, ranges);
  const agent = { keyHash, createdAt: draft.now, ...agents.get(name), pins, updatedAt: draft.now };
  agents.set(name, agent);
  if (!firsts.has('agent')) firsts.set('agent', draft.now);
  return describeAgent(name, agent);
}

export function rotateKey({ records: ledger, now }: Draft, name: string, keyHash: string): AgentResponse {
  const agent = { ...findAgent(ledger, name), keyHash, updatedAt: now };
  ledger.agents.set(name, agent);
  return describeAgent(name, agent);
}

export function deleteAgent({ records: ledger }: Draft, name: string): { deleted: string } {
  findAgent(ledger, name);
  ledger.agents.delete(name);
  ledger.deletedAgents.set(name, (ledger.deletedAgents.get(name) ?? 0) + 1);
  return { deleted: name };
}

export function findAgent({ agents }: AdminRecords, name: string): AgentRecord {
  const agent = agents.get(name);
  if (!agent) throw new Failure('NOT_FOUND', `There is no agent named ${name}.`);
  return agent;
}

export function describeAgent(name: string, { pins, createdAt, updatedAt }: AgentRecord): AgentResponse {
  const described = pins.map(({ range, lock: [{ id, version, digest }, ...others] }) => {
    return [id, { range, version, digest, sub_skills: others.map(versionIdOf) }] as const;
  });
  return { name, pins: Object.fromEntries(described), created_at: createdAt, updated_at: updatedAt };
}

/** The agents that can reach a version, as a pin or as a sub-skill of one. */
export function agentsUsing({ agents }: AdminRecords, id: string, version: string | undefined): string[] {
  const reaches = ({ lock }: Pin): boolean =>
    lock.some((locked) => locked.id === id && locked.version === version);
  return [...agents].flatMap(([name, { pins }]) => (pins.some(reaches) ? [name] : [])).sort();
}

function resolvePins(draft: Draft, ranges: Record<string, string>): Pin[] {
  const { catalog } = draft;
  // A pin never lands on a canary by chance, and a bare id in one pinned skill means the agent's pin of another.
  const releases = new Map([...catalog.state.releases].map(([id, { stable }]) => [id, { stable }]));
  const steady = catalog.with({ state: { ...catalog.state, releases } }).view;
  const heads = Object.entries(ranges).map(([id, range]) => ({
    range,
    skill: steady.resolve(`${id}@${range}`),
  }));
  const pinned = new Map([
    ...releases,
    ...heads.map(({ skill }) => [skill.id, { stable: skill.version }] as const),
  ]);
  const { view } = catalog.with({ state: { ...catalog.state, releases: pinned } });

  return heads.map(({ range, skill }) => {
    const { problems, skill: linked } = view.link(catalog.entry(skill.id, skill.version)?.skill ?? skill);
    if (!linked)
      throw new Failure('CONFLICT', `${skill.id} does not fit the other pins: ${problems[0]?.message}`);
    const { lock, skills } = view.lock(skill);
    for (const reached of skills) draft.retain(reached);
    return { range, lock };
  });
}
