import { hash, randomBytes, timingSafeEqual } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ADMIN_CALLER, API_CALLER, type Caller } from '../core/call.ts';
import { Failure } from '../core/errors.ts';

export interface AgentKeys {
  agentForKey(sha256Hex: string): Caller | undefined;
  readonly anyAgentMade: boolean;
}

export interface FixedKeys {
  admin: string;
  api?: string;
  metrics?: string;
}

/** Who may use a route. */
export type Access = 'public' | 'caller' | 'metrics' | 'admin';

const METRICS_CALLER: Caller = { role: 'metrics', owner: 'metrics' };

const ROLES: Record<Exclude<Access, 'public'>, { roles: Caller['role'][]; key: string }> = {
  caller: { roles: ['local', 'api', 'agent', 'admin'], key: "SKILLHOST_API_KEY or an agent's key" },
  metrics: { roles: ['local', 'metrics', 'admin'], key: 'SKILLHOST_METRICS_KEY' },
  admin: { roles: ['admin'], key: 'the admin key' },
};

export class Keys {
  readonly #fixed: FixedKeys;
  readonly #digests: { digest: Buffer; caller: Caller }[];
  readonly #agents: AgentKeys;

  constructor(fixed: FixedKeys, agents: AgentKeys) {
    const holders = [
      [fixed.admin, ADMIN_CALLER],
      [fixed.api, API_CALLER],
      [fixed.metrics, METRICS_CALLER],
    ] as const;
    this.#fixed = fixed;
    this.#digests = holders.flatMap(([key, caller]) =>
      key ? [{ digest: hash('sha256', key, 'buffer'), caller }] : [],
    );
    this.#agents = agents;
  }

  /** Only digests are compared or looked up, so timing tells nothing about a key. */
  identify(authorization: string): Caller | undefined {
    const key = /^Bearer +(.+)$/i.exec(authorization)?.[1];
    if (key === undefined) return undefined;
    const digest = hash('sha256', key, 'buffer');
    for (const known of this.#digests) if (timingSafeEqual(digest, known.digest)) return known.caller;
    return this.#agents.agentForKey(digest.toString('hex'));
  }

  /** Whether the operator has yet to hand out a key for this kind of route. */
  openWithoutKey(access: Access): boolean {
    if (access === 'admin' || (access === 'metrics' && this.#fixed.metrics)) return false;
    return !this.#fixed.api && !this.#agents.anyAgentMade;
  }
}

export function authorize(caller: Caller | undefined, access: Exclude<Access, 'public'>): Caller {
  const { roles, key } = ROLES[access];
  if (!caller) throw new Failure('UNAUTHORIZED', `Send ${key} as "Authorization: Bearer KEY".`);
  if (!roles.includes(caller.role)) throw new Failure('PERMISSION_DENIED', `This route needs ${key}.`);
  return caller;
}

/** The admin key that was generated into the data folder, if there is one. */
export function storedAdminKey(dataDir: string): string | undefined {
  const file = join(dataDir, 'admin.key');
  return (existsSync(file) && readFileSync(file, 'utf8').trim()) || undefined;
}

export function generateAdminKey(dataDir: string): string {
  const key = `sh_admin_${randomBytes(24).toString('base64url')}`;
  writeFileSync(join(dataDir, 'admin.key'), `${key}\n`, { mode: 0o600, flush: true });
  return key;
}
