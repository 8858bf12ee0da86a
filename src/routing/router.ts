import { Failure } from '../core/errors.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import type { Routable } from './fields.ts';
import { ROUTING_LIMITS } from './limits.ts';
import type { Profile } from './profile.ts';
import type { Ranking, SkillIndex } from './skill-index.ts';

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
  readonly #profiles = new WeakMap<Routable, Profile>();
  readonly #indexes = new WeakMap<readonly Routable[], Promise<SkillIndex>>();

  constructor(readonly options: RouterOptions) {}

  /** Pass the same `skills` array while nothing changes: its index is kept for as long as it lives. */
  async route(
    { skills }: { skills: readonly Routable[] },
    query: string,
    limit = DEFAULT_MATCHES,
  ): Promise<Route> {
    if (query.length > ROUTING_LIMITS.queryChars)
      throw new Failure(
        'INVALID_PARAMS',
        `query must be at most ${ROUTING_LIMITS.queryChars} characters long.`,
      );
    const index = await this.#indexOf(skills);
    return index.search(query, Math.max(1, Math.min(Math.floor(limit), ROUTING_LIMITS.matches)));
  }

  #indexOf(skills: readonly Routable[]): Promise<SkillIndex> {
    let index = this.#indexes.get(skills);
    if (!index) {
      index = import('./skill-index.ts').then(({ SkillIndex }) => SkillIndex.build(skills, this.#profiles));
      this.#indexes.set(skills, index);
    }
    return index;
  }
}
