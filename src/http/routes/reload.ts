import { Type } from '@sinclair/typebox';
import type { Actor } from '../../history/audit.ts';
import type { App } from '../request.ts';
import { Strings } from '../schemas.ts';

/** Reloads the policy and the secret files. Rejects with a `Failure` if a file is bad. */
export type Reload = (actor: Actor, scope: { allReplicas: boolean }) => Promise<ReloadResult>;

export interface ReloadResult {
  changed_variables: string[];
  load_errors: number;
}

const schema = {
  tags: ['admin'],
  operationId: 'reload',
  summary: 'Reload the policy file, and the keys and variables that come from files',
  description: 'If any file is invalid, nothing changes. Other replicas are asked to reload their own files.',
  response: {
    200: Type.Object({
      changed_variables: Strings,
      load_errors: Type.Integer({ description: 'The number of errors that `/v1/problems` now lists' }),
    }),
  },
};

export function reloadRoute(app: App, reload: Reload): void {
  app.post('/v1/reload', { config: { access: 'admin' }, schema }, ({ actor }) =>
    reload(actor, { allReplicas: true }),
  );
}
