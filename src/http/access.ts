import type { IncomingHttpHeaders } from 'node:http';
import { isForeign, isForwarded } from '../access/keyless.ts';
import { authorise, type Access, type Keys } from '../access/keys.ts';
import type { RateLimit } from '../access/rate-limit.ts';
import { LOCAL_CALLER, type Caller } from '../core/caller.ts';
import { Failure } from '../core/errors.ts';
import type { App } from './app.ts';

export interface AccessRules {
  keys: Keys;
  /** The service listens on loopback alone, and no proxy is declared. */
  local: boolean;
  rateLimit?: RateLimit;
}

/** Every route is checked before its body is read. */
export function useAccess(app: App, rules: AccessRules): void {
  app.decorateRequest('caller', null as unknown as Caller);
  app.addHook('onRequest', (request, _reply, done) => {
    const access = request.is404 ? 'public' : (request.routeOptions.config.access ?? 'admin');
    if (access !== 'public') {
      const { headers } = request;
      const caller = identify(rules, headers, access);
      if (!caller && !headers.authorization && isOpen(rules, headers, access))
        throw new Failure('PERMISSION_DENIED', 'A request with a foreign Host or Origin needs a key.');
      request.caller = authorise(caller, access);
      if (access === 'caller') rules.rateLimit?.take(request.caller.owner);
    }
    done();
  });
}

export function identify(
  rules: AccessRules,
  headers: IncomingHttpHeaders,
  access: Access,
): Caller | undefined {
  if (headers.authorization) return rules.keys.identify(headers.authorization);
  return isOpen(rules, headers, access) && !isForeign(headers) ? LOCAL_CALLER : undefined;
}

function isOpen({ local, keys }: AccessRules, headers: IncomingHttpHeaders, access: Access): boolean {
  return local && keys.openWithoutKey(access) && !isForwarded(headers);
}
