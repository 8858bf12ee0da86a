import { type Pin, type VersionId, versionIdOf } from '../catalog/release-state.ts';
import { Failure } from '../core/errors.ts';
import type { AdminRecords, AgentRecord, Draft } from './records.ts';

export interface AgentResponse {
  name: string;
  pins: Record<string, { range: string; version: string; digest: string; sub_skills: VersionId[] }>;
  workspaces: boolean;
  created_at: string;
  updated_at: string;
}

/** Creates an agent with this key. For an existing agent, resolves the pins again and keeps its key. */
export function putAgent(
  draft: Draft,
  name: string,
  { skills: ranges, workspaces }: { skills: Record<string, string>; workspaces?: boolean },
  keyHash: string,
): AgentResponse {
  const { agents, firsts } = draft.records;
  const pins = resolvePins(draft, ranges);
  const agent = {
    keyHash,
    createdAt: draft.now,
    ...agents.get(name),
    pins,
    workspaces: workspaces || undefined,
    updatedAt: draft.now,
  };
  agents.set(name, agent);
  if (!firsts.has('agent')) firsts.set('agent', draft.now);
  return describeAgent(name, agent);
}

export function rotateKey({ records, now }: Draft, name: string, keyHash: string): AgentResponse {
  const agent = { ...findAgent(records, name), keyHash, updatedAt: now };
  records.agents.set(name, agent);
  return describeAgent(name, agent);
}

export function deleteAgent({ records }: Draft, name: string): { deleted: string } {
  findAgent(records, name);
  records.agents.delete(name);
  records.deletedAgents.set(name, (records.deletedAgents.get(name) ?? 0) + 1);
  return { deleted: name };
}

export function findAgent({ agents }: AdminRecords, name: string): AgentRecord {
  const agent = agents.get(name);
  if (!agent) throw new Failure('NOT_FOUND', `There is no agent named ${name}.`);
  return agent;
}

export function describeAgent(
  name: string,
  { pins, workspaces, createdAt, updatedAt }: AgentRecord,
): AgentResponse {
  const described = pins.map(({ range, lock: [{ id, version, digest }, ...others] }) => {
    return [id, { range, version, digest, sub_skills: others.map(versionIdOf) }] as const;
  });
  return {
    name,
    pins: Object.fromEntries(described),
    workspaces: !!workspaces,
    created_at: createdAt,
    updated_at: updatedAt,
  };
}

/** Lists the agents that can call a version, either as a pin or as a sub-skill of a pin. */
export function agentsUsing({ agents }: AdminRecords, id: string, version: string | undefined): string[] {
  const includesVersion = ({ lock }: Pin): boolean =>
    lock.some((locked) => locked.id === id && locked.version === version);
  return [...agents].flatMap(([name, { pins }]) => (pins.some(includesVersion) ? [name] : [])).sort();
}

function resolvePins(draft: Draft, ranges: Record<string, string>): Pin[] {
  const { catalog } = draft;
  // Ignore canaries, so that a pin never resolves to one at random.
  const releases = new Map([...catalog.state.releases].map(([id, { stable }]) => [id, { stable }]));
  const stableView = catalog.with({ state: { ...catalog.state, releases } }).view;
  const pins = Object.entries(ranges).map(([id, range]) => ({
    range,
    skill: stableView.resolve(`${id}@${range}`),
  }));
  // Inside a pinned skill, a bare id resolves to the agent's own pin of that id.
  const pinned = new Map([
    ...releases,
    ...pins.map(({ skill }) => [skill.id, { stable: skill.version }] as const),
  ]);
  const { view } = catalog.with({ state: { ...catalog.state, releases: pinned } });

  return pins.map(({ range, skill }) => {
    const { problems, skill: linked } = view.link(catalog.entry(skill.id, skill.version)?.skill ?? skill);
    if (!linked)
      throw new Failure(
        'CONFLICT',
        `${skill.id} is incompatible with the other pins: ${problems[0]?.message}`,
      );
    const { lock, skills } = view.lock(skill);
    for (const locked of skills) draft.retain(locked);
    return { range, lock };
  });
}
