import { Counter } from 'prom-client';
import { Failure } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { createEmbedder } from '../llm/endpoint.ts';
import { Meaning } from './embeddings.ts';
import { SEARCH_LIMITS } from './limits.ts';
import type { Ranking, SkillIndex } from './skill-index.ts';
import type { SearchableSkill } from './skill-text.ts';
import type { Profile } from './term-weights.ts';

export type { Match } from './skill-index.ts';

export interface Route extends Ranking {
  /** Why embeddings were left out, when an endpoint is set. */
  notice?: string;
}

export interface RouterOptions {
  env: NodeJS.ProcessEnv;
  dataDir: string;
  telemetry: Telemetry;
}

export const DEFAULT_MATCHES = 5;

/** Finds the skills that fit a request in plain words. */
export class Router {
  readonly #profiles = new WeakMap<SearchableSkill, Profile>();
  readonly #indexes = new WeakMap<readonly SearchableSkill[], Promise<SkillIndex>>();
  readonly #closing = new AbortController();
  readonly #meaning: Meaning | undefined;
  readonly #log: Telemetry['log'];
  readonly #requests: Counter<'confident'>;
  readonly #fallbacks: Counter;

  constructor({ env, dataDir, telemetry: { log, metrics } }: RouterOptions) {
    const embedder = createEmbedder(env);
    this.#meaning = embedder && new Meaning({ embedder, dataDir, log, closing: this.#closing.signal });
    this.#log = log;
    this.#requests = new Counter({
      name: 'skillhost_route_requests_total',
      help: 'Requests that were routed, by whether a skill fitted.',
      labelNames: ['confident'],
      registers: [metrics],
    });
    this.#fallbacks = new Counter({
      name: 'skillhost_route_embedding_fallbacks_total',
      help: 'Requests that were ranked by words alone because embeddings were not to be had.',
      registers: [metrics],
    });
  }

  /** Pass the same `skills` array while nothing changes: its index is kept for as long as it lives. */
  async route(
    { skills }: { skills: readonly SearchableSkill[] },
    query: string,
    limit = DEFAULT_MATCHES,
  ): Promise<Route> {
    if (query.length > SEARCH_LIMITS.queryChars)
      throw new Failure(
        'INVALID_PARAMS',
        `query must be at most ${SEARCH_LIMITS.queryChars} characters long.`,
      );
    const [index, { closeness, notice }] = await Promise.all([
      this.#indexOf(skills),
      this.#compare(skills, query),
    ]);
    const count = Math.max(1, Math.min(Math.floor(limit), SEARCH_LIMITS.matches));
    const ranking = index.search(query, count, closeness);
    this.#requests.inc({ confident: String(ranking.confident) });
    return notice ? { ...ranking, notice } : ranking;
  }

  /** Stops making vectors in the background. */
  close(): void {
    this.#closing.abort();
  }

  #indexOf(skills: readonly SearchableSkill[]): Promise<SkillIndex> {
    let index = this.#indexes.get(skills);
    if (!index) {
      // The stemmer and the thesaurus are loaded only by a process that routes.
      index = import('./skill-index.ts').then(({ SkillIndex }) => SkillIndex.build(skills, this.#profiles));
      this.#indexes.set(skills, index);
    }
    return index;
  }

  async #compare(
    skills: readonly SearchableSkill[],
    query: string,
  ): Promise<{ closeness?: Float32Array; notice?: string }> {
    if (!this.#meaning || skills.length === 0 || !query.trim()) return {};
    try {
      return { closeness: await this.#meaning.closeness(skills, query) };
    } catch (error) {
      const { message, detail } = Failure.from(error);
      const notice = `Embeddings are unavailable, so this fell back to ranking by words alone. ${message}`;
      this.#fallbacks.inc();
      this.#log.warn({ detail }, notice);
      return { notice };
    }
  }
}
