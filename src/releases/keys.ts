import { agentCaller, type Caller, type OperatorRole, ownerName } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { RELEASE_LIMITS } from './limits.ts';
import type { AdminRecords, Draft, KeyRecord } from './records.ts';

export interface KeyResponse {
  name: string;
  role: OperatorRole;
  created_at: string;
  created_by: string;
}

export function createKey(
  { records, now }: Draft,
  name: string,
  key: Omit<KeyRecord, 'createdAt'>,
): KeyResponse {
  if (records.keys.has(name))
    throw new Failure('CONFLICT', `There is already a key named ${name}. Revoke it, or choose another name.`);
  if (records.keys.size >= RELEASE_LIMITS.namedKeys)
    throw new Failure(
      'CONFLICT',
      `There are already ${RELEASE_LIMITS.namedKeys} named keys. Revoke one first.`,
    );
  const record = { ...key, createdAt: now };
  records.keys.set(name, record);
  return describeKey(name, record);
}

export function revokeKey({ records }: Draft, name: string): { deleted: string } {
  if (!records.keys.delete(name)) throw new Failure('NOT_FOUND', `There is no key named ${name}.`);
  records.deletedKeys.set(name, (records.deletedKeys.get(name) ?? 0) + 1);
  return { deleted: name };
}

export function describeKey(name: string, { role, createdAt, createdBy }: KeyRecord): KeyResponse {
  return { name, role, created_at: createdAt, created_by: createdBy };
}

/** The caller of each agent's key and each named key. */
export function callersByKeyHash({
  agents,
  deletedAgents,
  keys,
  deletedKeys,
}: AdminRecords): Map<string, Caller> {
  const callers = new Map<string, Caller>();
  for (const [name, { keyHash, workspaces }] of agents)
    callers.set(keyHash, { ...agentCaller(name, deletedAgents.get(name)), workspaces });
  for (const [name, { keyHash, role }] of keys)
    callers.set(keyHash, { role, owner: ownerName('key', name, deletedKeys.get(name)) });
  return callers;
}
