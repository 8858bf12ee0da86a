import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { Failure } from '../core/errors.ts';
import type { Registry } from '../registry/registry.ts';
import type { Release } from '../registry/rollout-state.ts';
import type { Log } from '../store/rollout/log.ts';
import type { Records, RecordsWrite } from '../store/rollout/records.ts';
import type { AdminAction, Audit } from './audit.ts';
import { Draft } from './draft.ts';
import type { Follower } from './follower.ts';
import { changesBetween, type Ledger } from './ledger.ts';
import { ROLLOUT_LIMITS } from './limits.ts';
import type { StoredVersions } from './stored-versions.ts';

export interface HistoryEntry extends Partial<Release> {
  at: string;
  action: string;
}

export interface WriterParts {
  records: Records;
  follower: Follower;
  stored: StoredVersions;
  registry: Registry;
  audit: Audit;
  history: Log<HistoryEntry>;
  onWritten(): void;
}

const MAX_BACKOFF_MS = 50;

/**
 * Makes admin writes. Each is decided on the latest ledger and stored only if that is still the latest, or
 * else decided again: so two replicas can never pin and remove one version at once.
 */
export class Writer {
  readonly #parts: WriterParts;
  readonly #inTurn = pLimit(1);

  constructor(parts: WriterParts) {
    this.#parts = parts;
  }

  /** The latest state, to read or to try a change on. */
  async draft(): Promise<Draft> {
    return (await this.#begin()).draft;
  }

  /** `decide` may run more than once. Its result is the audit entry's detail, unless `action` has one. */
  write<Result extends object>(action: AdminAction, decide: (draft: Draft) => Result): Promise<Result> {
    const { records, follower, stored, audit } = this.#parts;
    return this.#inTurn(async () => {
      for (let attempt = 0; attempt < ROLLOUT_LIMITS.writeAttempts; attempt++) {
        const { draft, ledger, revision } = await this.#begin();
        const result = decide(draft);
        for (const skill of draft.kept.values()) await stored.save(skill);
        const audited = { detail: result, ...action };
        const logs = [audit.entryFor(audited), ...this.#history(ledger, draft, action)];
        if (await records.write({ revision, ...changesBetween(ledger, draft.ledger), logs })) {
          audit.announce(audited);
          await follower.adopt(draft.ledger, revision + 1);
          this.#parts.onWritten();
          return result;
        }
        await sleep(Math.random() * MAX_BACKOFF_MS);
      }
      throw new Failure('OVERLOADED', 'Other admin requests keep coming first.');
    });
  }

  async #begin(): Promise<{ draft: Draft; ledger: Ledger; revision: number }> {
    const { ledger, revision } = await this.#parts.follower.refresh();
    return { draft: new Draft(this.#parts.registry.catalog, ledger), ledger, revision };
  }

  #history(
    { releases: before }: Ledger,
    { ledger, now }: Draft,
    { action }: AdminAction,
  ): RecordsWrite['logs'] {
    const ids = [...new Set([...before.keys(), ...ledger.releases.keys()])];
    return ids
      .filter((id) => before.get(id) !== ledger.releases.get(id))
      .map((id) => {
        const { stable, canary, shadow } = ledger.releases.get(id) ?? {};
        const row = this.#parts.history.row(
          { subject: id, kind: action },
          { at: now, action, stable, canary, shadow },
        );
        return { log: 'release_history', row };
      });
  }
}
