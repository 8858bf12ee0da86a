import { relative } from 'node:path';
import type { Kysely } from 'kysely';
import { notNull } from '../db/migrate.ts';
import type { Store } from '../db/store.ts';
import { SKILL_MD_FILES } from '../skill/folder.ts';
import type { Skill } from '../skill/skill.ts';
import type { IdHistory } from './assemble.ts';
import { servedBy, type Root } from './root.ts';

/** Keeps a statement below the database's limit on parameters. */
const ROWS_PER_INSERT = 1000;

/**
 * Makes replicas give a `SKILL.md` folder the same id, whichever changes each of them has seen. The first replica to
 * assign an id records it in the database, and the others adopt it.
 */
export class SharedIds {
  readonly #db: Kysely<SharedIdTables>;
  readonly #history: IdHistory;
  readonly #roots: readonly Root[];

  constructor(store: Store, history: IdHistory, roots: readonly Root[]) {
    this.#db = store.tables();
    this.#history = history;
    this.#roots = roots;
  }

  /** Copies the database's ids into the history. Returns them by folder key. */
  async adopt(): Promise<ReadonlyMap<string, string>> {
    const skills = this.#skills();
    if (skills.length === 0) return new Map();
    const rows = await this.#db.selectFrom('skill_ids').selectAll().execute();
    const ids = new Map(rows.map(({ folder, id }) => [folder, id]));
    for (const { folder, skill } of skills) {
      const id = ids.get(folder);
      if (id !== undefined) this.#history.record(skill, id);
    }
    return ids;
  }

  /** Records the ids in the history that differ from `adopted`. Returns whether there were any. */
  async share(adopted: ReadonlyMap<string, string>): Promise<boolean> {
    const rows = this.#skills()
      .map(({ folder, skill }) => ({ folder, id: this.#history.get(skill.source.folder)?.id ?? skill.id }))
      .filter(({ folder, id }) => adopted.get(folder) !== id);
    const added = rows.filter(({ folder }) => !adopted.has(folder));
    for (let at = 0; at < added.length; at += ROWS_PER_INSERT)
      await this.#db
        .insertInto('skill_ids')
        .values(added.slice(at, at + ROWS_PER_INSERT))
        .onConflict((conflict) => conflict.doNothing())
        .execute();
    // Another folder has taken the recorded id. Every replica resolves that conflict in the same way.
    for (const { folder, id } of rows)
      if (adopted.has(folder))
        await this.#db.updateTable('skill_ids').set({ id }).where('folder', '=', folder).execute();
    return rows.length > 0;
  }

  /** The key of a folder does not depend on where a replica has its roots. */
  #skills(): { folder: string; skill: Skill }[] {
    return this.#roots.flatMap((root, index) =>
      [...root.entries.values()]
        .flatMap((entry) => servedBy(entry) ?? [])
        .filter(({ source }) => SKILL_MD_FILES.includes(source.manifest))
        .map((skill) => ({
          folder: `${skill.id} ${index} ${relative(root.path, skill.source.folder)}`,
          skill,
        })),
    );
  }
}

interface SharedIdTables {
  /** `folder` has the name that the skill requests, the position of its root, and its path in the root. */
  skill_ids: { folder: string; id: string };
}

export async function createSkillIdTable({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('skill_ids')
    .addColumn('folder', 'text', (column) => column.primaryKey())
    .addColumn('id', 'text', notNull)
    .execute();
}
