import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { ResponseOf } from './api.ts';

export type Session = ResponseOf<'getSession'>;

const ROLES_THAT_MAY = {
  /** See the data of all callers. */
  inspect: ['admin', 'approver', 'viewer'],
  browse: ['admin', 'approver', 'viewer', 'agent', 'api', 'local'],
  run: ['admin', 'agent', 'api', 'local'],
  decide: ['admin', 'approver'],
  administer: ['admin'],
};

export type Ability = keyof typeof ROLES_THAT_MAY;

export const SessionContext = createContext<Session>({ signed_in: false, oauth: false });

/** Only decides what to offer. The service enforces the roles. */
export function may({ caller }: Session, ability: Ability): boolean {
  return !!caller && ROLES_THAT_MAY[ability].includes(caller.role);
}

export function useMay(ability: Ability): boolean {
  return may(useContext(SessionContext), ability);
}
