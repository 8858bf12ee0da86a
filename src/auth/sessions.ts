import { createHmac, hash, randomBytes } from 'node:crypto';
import type { Kysely } from 'kysely';
import type { Caller } from '../core/call.ts';
import { notNull } from '../db/migrate.ts';
import type { Store } from '../db/store.ts';
import type { Claims } from './identity-provider.ts';
import type { Keys } from './keys.ts';
import { AUTH_LIMITS } from './limits.ts';
import type { OAuth } from './oauth.ts';

/** What a session or link stands for. It is checked again on each use, so it ends when its key is revoked. */
type Credential = { keyHash: string } | { claims: Claims };

export interface SignedIn {
  caller: Caller;
  credential: Credential;
  /** In milliseconds since the epoch. */
  expiresAt?: number;
}

export interface Ticket {
  token: string;
  expiresAt: number;
}

interface SessionRow {
  /** The SHA-256 of the token. */
  id: string;
  kind: 'session' | 'link' | 'first_start';
  owner: string;
  /** An HMAC of the key's hash under the token: a key from a variable may be weak, so its hash is not stored. */
  key_proof: string | null;
  claims: string | null;
  expires_at: number;
}

const LIFETIME_MS = { session: AUTH_LIMITS.sessionMs, link: AUTH_LIMITS.signInLinkMs };
type Kind = keyof typeof LIFETIME_MS;

/** Browser sessions and one-time sign-in links. They are in the database, so every replica accepts them. */
export class Sessions {
  readonly #db: Kysely<{ sessions: SessionRow }>;
  readonly #keys: Keys;
  readonly #oauth: OAuth | undefined;

  constructor(store: Store, keys: Keys, oauth?: OAuth) {
    this.#db = store.tables();
    this.#keys = keys;
    this.#oauth = oauth;
  }

  /** It expires no later than `signedIn` does. */
  async create(kind: Kind, { caller: { owner }, credential, expiresAt: limit }: SignedIn): Promise<Ticket> {
    const token = randomBytes(32).toString('base64url');
    const expiresAt = Math.floor(Math.min(Date.now() + LIFETIME_MS[kind], limit ?? Infinity));
    await this.#db.transaction().execute(async (trx) => {
      const newest = trx
        .selectFrom('sessions')
        .select('id')
        .where((where) => where.and({ owner, kind }))
        .orderBy('expires_at', 'desc')
        .limit(AUTH_LIMITS.sessionsPerCaller - 1);
      await trx.deleteFrom('sessions').where('expires_at', '<=', Date.now()).execute();
      await trx
        .deleteFrom('sessions')
        .where((where) => where.and({ owner, kind }))
        .where('id', 'not in', newest)
        .execute();
      await trx
        .insertInto('sessions')
        .values({
          id: idOf(token),
          kind,
          owner,
          key_proof: 'keyHash' in credential ? proofOf(token, credential.keyHash) : null,
          claims: 'claims' in credential ? JSON.stringify(credential.claims) : null,
          expires_at: expiresAt,
        })
        .execute();
    });
    return { token, expiresAt };
  }

  /** Returns a link for the admin key the first time that it is called for this database, and never again. */
  async createFirstLink(): Promise<Ticket | undefined> {
    const isFirst = await this.#db
      .insertInto('sessions')
      .values({ id: 'first_start', kind: 'first_start', owner: '', expires_at: Number.MAX_SAFE_INTEGER })
      .onConflict((conflict) => conflict.column('id').doNothing())
      .returning('id')
      .executeTakeFirst();
    const [admin] = this.#keys.ownedBy('admin');
    if (!isFirst || !admin) return undefined;
    return this.create('link', { caller: admin.caller, credential: { keyHash: admin.keyHash } });
  }

  async find(token: string): Promise<SignedIn | undefined> {
    const row = await this.#db
      .selectFrom('sessions')
      .selectAll()
      .where((where) => where.and({ id: idOf(token), kind: 'session' }))
      .executeTakeFirst();
    const signedIn = row && this.#resolve(token, row);
    return signedIn && { ...signedIn, expiresAt: row.expires_at };
  }

  /** Deletes the link as it reads it, so that only one request can use it. */
  async redeemLink(token: string): Promise<SignedIn | undefined> {
    const row = await this.#db
      .deleteFrom('sessions')
      .where((where) => where.and({ id: idOf(token), kind: 'link' }))
      .returningAll()
      .executeTakeFirst();
    return row && this.#resolve(token, row);
  }

  async end(token: string): Promise<void> {
    await this.#db
      .deleteFrom('sessions')
      .where((where) => where.and({ id: idOf(token), kind: 'session' }))
      .execute();
  }

  #resolve(token: string, row: SessionRow): SignedIn | undefined {
    if (row.expires_at <= Date.now()) return undefined;
    if (row.claims === null) {
      const key = this.#keys
        .ownedBy(row.owner)
        .find(({ keyHash }) => proofOf(token, keyHash) === row.key_proof);
      return key && { caller: key.caller, credential: { keyHash: key.keyHash } };
    }
    const claims = JSON.parse(row.claims) as Claims;
    if (!this.#oauth?.issued(claims)) return undefined;
    try {
      return { caller: this.#oauth.callerFor(claims), credential: { claims } };
    } catch {
      // The policy no longer admits this user.
      return undefined;
    }
  }
}

export async function createSessionTable({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('sessions')
    .addColumn('id', 'text', (column) => column.primaryKey())
    .addColumn('kind', 'text', notNull)
    .addColumn('owner', 'text', notNull)
    .addColumn('key_proof', 'text')
    .addColumn('claims', 'text')
    .addColumn('expires_at', 'bigint', notNull)
    .execute();
}

function idOf(token: string): string {
  return hash('sha256', token);
}

function proofOf(token: string, keyHash: string): string {
  return createHmac('sha256', token).update(keyHash).digest('hex');
}
