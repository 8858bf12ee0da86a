import { setImmediate } from 'node:timers/promises';
import { Counter } from 'prom-client';
import { Failure } from '../core/errors.ts';
import type { Telemetry } from '../core/telemetry.ts';
import type { ModelClient } from '../llm/client.ts';
import { createEmbedder } from '../llm/endpoint.ts';
import { EmbeddingRanker } from './embeddings.ts';
import { SEARCH_LIMITS } from './limits.ts';
import type { Ranking, SkillIndex } from './skill-index.ts';
import type { SearchableSkill } from './skill-text.ts';
import type { Profile } from './term-weights.ts';
import { chooseSkill } from './tie-break.ts';

export interface Route extends Pick<Ranking, 'matches' | 'confident'> {
  /** Explains why embeddings or the model could not be used. */
  notice?: string;
}

type Catalog = { skills: readonly SearchableSkill[] };

interface RouterOptions {
  env: NodeJS.ProcessEnv;
  dataDir: string;
  model?: ModelClient;
  telemetry: Telemetry;
}

export const DEFAULT_MATCHES = 5;

/** Finds the skills that match a natural-language request. */
export class Router {
  readonly #profiles = new WeakMap<SearchableSkill, Profile>();
  readonly #indexes = new WeakMap<readonly SearchableSkill[], Promise<SkillIndex>>();
  readonly #closing = new AbortController();
  readonly #embeddings: EmbeddingRanker | undefined;
  readonly #model: ModelClient | undefined;
  readonly #log: Telemetry['log'];
  readonly #requests: Counter<'confident'>;
  readonly #fallbacks: Counter;

  constructor({ env, dataDir, model, telemetry: { log, metrics } }: RouterOptions) {
    const embedder = createEmbedder(env);
    this.#embeddings =
      embedder && new EmbeddingRanker({ embedder, dataDir, log, closing: this.#closing.signal });
    this.#model = model;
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

  /** The part of `choose` that callers see. */
  async route(catalog: Catalog, query: string, limit = DEFAULT_MATCHES): Promise<Route> {
    const { matches, confident, notice } = await this.choose(
      catalog,
      query,
      Math.max(limit, SEARCH_LIMITS.candidates),
    );
    return { matches: matches.slice(0, Math.max(1, limit)), confident, ...(notice && { notice }) };
  }

  /** Ranks, and lets the model choose if the best matches are close. If the model fails, the ranking stands. */
  async choose(catalog: Catalog, query: string, limit = DEFAULT_MATCHES): Promise<Ranking & Route> {
    let ranking = await this.rank(catalog, query, limit);
    if (ranking.isClose && this.#model?.configured) {
      const skills = ranking.candidates.map((id) => catalog.skills.find((skill) => skill.id === id)!);
      try {
        ranking = withChoice(ranking, await chooseSkill(this.#model, skills, query));
      } catch (error) {
        const { message, detail } = Failure.from(error);
        const notice = `The model did not choose among the closest matches. ${message}`;
        this.#log.warn({ detail }, notice);
        ranking = { notice, ...ranking };
      }
    }
    this.#requests.inc({ confident: String(ranking.confident) });
    return ranking;
  }

  /** The index is cached by the identity of the `skills` array, so pass the same array until it changes. */
  async rank({ skills }: Catalog, query: string, limit = DEFAULT_MATCHES): Promise<Ranking & Route> {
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
      index = import('./skill-index.ts').then(async ({ SkillIndex }) => {
        // Loading them has already blocked the event loop for a while.
        await setImmediate();
        return SkillIndex.build(skills, this.#profiles);
      });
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

function withChoice<Ranked extends Ranking>(ranking: Ranked, id: string | null): Ranked {
  if (id === null) return { ...ranking, confident: false, candidates: [], tied: 0 };
  const chosen = ranking.matches.find((match) => match.id === id)!;
  const first = {
    ...chosen,
    score: ranking.matches[0]!.score,
    reason: `chosen by the model; ${chosen.reason}`,
  };
  return {
    ...ranking,
    matches: [first, ...ranking.matches.filter((match) => match !== chosen)],
    confident: true,
    candidates: [id, ...ranking.candidates.filter((other) => other !== id)],
    doubtful: ranking.doubtful.filter((other) => other !== id),
    tied: 1,
  };
}
