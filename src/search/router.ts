import { Counter } from 'prom-client';
import { Failure } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import { createEmbedder } from '../llm/endpoint.ts';
import { EmbeddingRanker } from './embeddings.ts';
import { SEARCH_LIMITS } from './limits.ts';
import type { Ranking, SkillIndex } from './skill-index.ts';
import type { SearchableSkill } from './skill-text.ts';
import type { Profile } from './term-weights.ts';

export interface Route extends Ranking {
  /** Explains why embeddings were not used, if an endpoint is configured. */
  notice?: string;
}

interface RouterOptions {
  env: NodeJS.ProcessEnv;
  dataDir: string;
  telemetry: Telemetry;
}

export const DEFAULT_MATCHES = 5;

/** Finds the skills that match a natural-language request. */
export class Router {
  readonly #profiles = new WeakMap<SearchableSkill, Profile>();
  readonly #indexes = new WeakMap<readonly SearchableSkill[], Promise<SkillIndex>>();
  readonly #closing = new AbortController();
  readonly #embeddings: EmbeddingRanker | undefined;
  readonly #log: Telemetry['log'];
  readonly #requests: Counter<'confident'>;
  readonly #fallbacks: Counter;

  constructor({ env, dataDir, telemetry: { log, metrics } }: RouterOptions) {
    const embedder = createEmbedder(env);
    this.#embeddings =
      embedder && new EmbeddingRanker({ embedder, dataDir, log, closing: this.#closing.signal });
    this.#log = log;
    this.#requests = new Counter({
      name: 'skillhost_route_requests_total',
      help: 'Routing requests, by whether the best match was confident.',
      labelNames: ['confident'],
      registers: [metrics],
    });
    this.#fallbacks = new Counter({
      name: 'skillhost_route_embedding_fallbacks_total',
      help: 'Routing requests ranked by text matching only, because embeddings were unavailable.',
      registers: [metrics],
    });
  }

  /** The index is cached by the identity of the `skills` array, so pass the same array until it changes. */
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
    const [index, { similarities, notice }] = await Promise.all([
      this.#indexOf(skills),
      this.#similarities(skills, query),
    ]);
    const count = Math.max(1, Math.min(Math.floor(limit), SEARCH_LIMITS.matches));
    const ranking = index.search(query, count, similarities);
    this.#requests.inc({ confident: String(ranking.confident) });
    return notice ? { ...ranking, notice } : ranking;
  }

  /** Cancels background embedding requests. */
  close(): void {
    this.#closing.abort();
  }

  #indexOf(skills: readonly SearchableSkill[]): Promise<SkillIndex> {
    let index = this.#indexes.get(skills);
    if (!index) {
      // Imported lazily, so that the stemmer and the thesaurus load only when a process searches.
      index = import('./skill-index.ts').then(({ SkillIndex }) => SkillIndex.build(skills, this.#profiles));
      this.#indexes.set(skills, index);
    }
    return index;
  }

  async #similarities(
    skills: readonly SearchableSkill[],
    query: string,
  ): Promise<{ similarities?: Float32Array; notice?: string }> {
    if (!this.#embeddings || skills.length === 0 || !query.trim()) return {};
    try {
      return { similarities: await this.#embeddings.similarities(skills, query) };
    } catch (error) {
      const { message, detail } = Failure.from(error);
      const notice = `Embeddings are unavailable, so only text matching was used. ${message}`;
      this.#fallbacks.inc();
      this.#log.warn({ detail }, notice);
      return { notice };
    }
  }
}
