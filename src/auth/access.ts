import { type Caller, isOperator } from '../core/call.ts';
import { Failure } from '../core/errors.ts';

/** The access level that a route requires. */
export type Access = 'public' | 'caller' | 'metrics' | 'approver' | 'admin';

const LEVELS: Record<Exclude<Access, 'public'>, { roles: Caller['role'][]; keyName: string }> = {
  caller: { roles: ['local', 'api', 'agent', 'admin'], keyName: "SKILLHOST_API_KEY or an agent's key" },
  metrics: { roles: ['local', 'metrics', 'admin'], keyName: 'SKILLHOST_METRICS_KEY' },
  approver: { roles: ['approver', 'admin'], keyName: "an approver's key or an admin key" },
  admin: { roles: ['admin'], keyName: 'an admin key' },
};

/** Returns the caller, or throws if it is missing or lacks the access level. */
export function authorize(
  caller: Caller | undefined,
  access: Exclude<Access, 'public'>,
  readOnly: boolean,
): Caller {
  const { roles, keyName } = LEVELS[access];
  if (!caller) throw new Failure('UNAUTHORIZED', `Send ${keyName} as "Authorization: Bearer KEY".`);
  // Operators may send any request that only reads, whatever the route's level.
  if (roles.includes(caller.role) || (readOnly && isOperator(caller))) return caller;
  throw new Failure('PERMISSION_DENIED', `This route needs ${keyName}. Your role is ${caller.role}.`);
}
