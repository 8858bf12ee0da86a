import type { Kysely } from 'kysely';
import type { Store } from '../store.ts';
import type { RolloutTables } from './tables.ts';

/** The bytes of versions, by name. */
export class Archives {
  readonly #db: Kysely<RolloutTables>;

  constructor(store: Store) {
    this.#db = store.tables();
  }

  /** Puts off its collection. False if there is no such archive. */
  async touch(name: string): Promise<boolean> {
    const update = this.#db
      .updateTable('version_archives')
      .set({ touched_at: Date.now() })
      .where('name', '=', name);
    return (await update.executeTakeFirstOrThrow()).numUpdatedRows > 0;
  }

  async add(name: string, content: Buffer, routingKeywords: readonly string[]): Promise<void> {
    await this.#db
      .insertInto('version_archives')
      .values({ name, content, routing_keywords: JSON.stringify(routingKeywords), touched_at: Date.now() })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }

  async content(name: string): Promise<Buffer | undefined> {
    return (await this.#named(name).select('content').executeTakeFirst())?.content;
  }

  async routingKeywords(name: string): Promise<string[] | undefined> {
    const row = await this.#named(name).select('routing_keywords').executeTakeFirst();
    return row && (JSON.parse(row.routing_keywords) as string[]);
  }

  /** Deletes those that are neither `named` nor touched since the time, and gives the names that are left. */
  async collect(named: ReadonlySet<string>, touchedBefore: number): Promise<string[]> {
    const names = async (): Promise<string[]> =>
      (await this.#db.selectFrom('version_archives').select('name').execute()).map(({ name }) => name);
    const stale = this.#db.deleteFrom('version_archives').where('touched_at', '<', touchedBefore);
    for (const name of await names()) if (!named.has(name)) await stale.where('name', '=', name).execute();
    return names();
  }

  #named(name: string) {
    return this.#db.selectFrom('version_archives').where('name', '=', name);
  }
}
