import { hash, randomBytes } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import type { IncomingHttpHeaders } from 'node:http';
import { join } from 'node:path';
import { ADMIN_CALLER, API_CALLER, type Caller } from '../core/call.ts';
import { isLoopback } from '../sandbox/confine/hosts.ts';
import type { Access } from './access.ts';
import type { IssuedKeys } from './issued-keys.ts';

const METRICS_CALLER: Caller = { role: 'metrics', owner: 'metrics' };

const FORWARDING_HEADERS = [
  'forwarded',
  'x-forwarded-for',
  'x-forwarded-host',
  'x-forwarded-proto',
  'x-real-ip',
  'via',
];

/** Authenticates bearer keys. */
export class Keys {
  readonly #env: NodeJS.ProcessEnv;
  readonly #dataDir: string;
  readonly #issued: IssuedKeys;
  #generatedAdminKey: string | undefined;
  /** The callers of the keys in variables, by the key's hash. */
  #callers = new Map<string, Caller>();
  #roles = new Set<Caller['role']>();

  constructor(env: NodeJS.ProcessEnv, dataDir: string, issued: IssuedKeys) {
    this.#env = env;
    this.#dataDir = dataDir;
    this.#issued = issued;
    this.reload();
  }

  /** Takes the keys from the variables again. */
  reload(): void {
    const admin = keysIn(this.#env, 'SKILLHOST_ADMIN_KEY');
    if (admin.length === 0)
      admin.push(
        (this.#generatedAdminKey ??= storedAdminKey(this.#dataDir) ?? generateAdminKey(this.#dataDir)),
      );
    const callers = [
      [admin, ADMIN_CALLER],
      [keysIn(this.#env, 'SKILLHOST_API_KEY'), API_CALLER],
      [keysIn(this.#env, 'SKILLHOST_METRICS_KEY'), METRICS_CALLER],
    ] as const;
    this.#callers = new Map();
    for (const [keys, caller] of callers)
      for (const keyHash of keys.map((key) => hash('sha256', key)))
        if (!this.#callers.has(keyHash)) this.#callers.set(keyHash, caller);
    this.#roles = new Set(callers.flatMap(([keys, { role }]) => keys.map(() => role)));
  }

  /** Looks up only hashes, so that timing reveals nothing about a key. */
  identify(authorization: string): Caller | undefined {
    const keyHash = keyHashIn(authorization);
    return keyHash === undefined
      ? undefined
      : (this.#callers.get(keyHash) ?? this.#issued.callers.get(keyHash));
  }

  /** The keys that are now valid for a caller. One from a variable has several during a rotation. */
  ownedBy(owner: string): { keyHash: string; caller: Caller }[] {
    return [...this.#callers, ...this.#issued.callers]
      .filter(([, caller]) => caller.owner === owner)
      .map(([keyHash, caller]) => ({ keyHash, caller }));
  }

  /** True until the operator issues a key for this access level. */
  openWithoutKey(access: Access): boolean {
    if (access === 'admin' || access === 'approver') return false;
    if (access === 'metrics' && this.#roles.has('metrics')) return false;
    return !this.#roles.has('api') && !this.#issued.anyAgentCreated;
  }
}

export function keyHashIn(authorization: string): string | undefined {
  const key = /^Bearer +(.+)$/i.exec(authorization)?.[1];
  return key && hash('sha256', key);
}

/** The keys in a variable, one on each line, and then those in `NAME_PREVIOUS`. All are valid during a rotation. */
export function keysIn(env: NodeJS.ProcessEnv, name: string): string[] {
  return [env[name], env[`${name}_PREVIOUS`]].flatMap((text = '') =>
    text.split('\n').flatMap((key) => key.trim() || []),
  );
}

/** Reads the generated admin key from the data folder, if there is one. */
export function storedAdminKey(dataDir: string): string | undefined {
  const file = join(dataDir, 'admin.key');
  return (existsSync(file) && readFileSync(file, 'utf8').trim()) || undefined;
}

function generateAdminKey(dataDir: string): string {
  const key = `sh_admin_${randomBytes(24).toString('base64url')}`;
  writeFileSync(join(dataDir, 'admin.key'), `${key}\n`, { mode: 0o600, flush: true });
  return key;
}

/** Detects a request from a web page, which can reach loopback by DNS rebinding or by a cross-origin request. */
export function isCrossOrigin({ host = '', origin }: IncomingHttpHeaders): boolean {
  return !isLoopback(host.replace(/:\d+$/, '')) || (origin !== undefined && origin !== `http://${host}`);
}

/** Behind a proxy on this machine, remote clients appear to be local. */
export function isForwarded(headers: IncomingHttpHeaders): boolean {
  return FORWARDING_HEADERS.some((name) => headers[name] !== undefined);
}
