import type { CatalogView } from '../registry/view.ts';
import { ROUTING_LIMITS } from '../routing/limits.ts';
import type { Route, Router } from '../routing/router.ts';
import type { Skill } from '../skill/definition.ts';
import { builtInTool, META_TOOLS } from './built-ins.ts';
import { TOOL_LIMITS } from './limits.ts';
import { toolOf, type Tool } from './tool.ts';

export interface OfferParts {
  router: Pick<Router, 'route'>;
  model: { readonly configured: boolean };
}

export interface Selection {
  tag?: string;
  query?: string;
  limit?: number;
}

export interface ToolChoice extends Selection {
  meta?: boolean;
  /** Offer `get_result`. Absent: only beside a skill that always runs as a job. */
  results?: boolean;
}

/** Which skills, and which other tools, a model is offered. */
export class Offer {
  readonly #usable = new WeakMap<readonly Skill[], readonly Skill[]>();

  constructor(private readonly parts: OfferParts) {}

  /** Sorted by id. A skill that needs a model is left out while none is set. */
  skills({ skills }: CatalogView, tag?: string): readonly Skill[] {
    let usable = this.#usable.get(skills);
    if (!usable) {
      usable = skills.filter(
        ({ implementation }) => implementation.kind !== 'model' || this.parts.model.configured,
      );
      this.#usable.set(skills, usable);
    }
    return tag ? usable.filter(({ tags }) => tags.includes(tag)) : usable;
  }

  /** The tools for one request to a provider that takes at most `most`. */
  async tools(view: CatalogView, choice: ToolChoice, most: number): Promise<Tool[]> {
    const skills = choice.meta ? [] : await this.select(view, choice);
    const beside = this.builtIns(view, skills, choice);
    if (skills.length + beside.length <= most) return [...skills.map(toolOf), ...beside];
    return this.builtIns(view, [], { ...choice, meta: true });
  }

  /** The tools that go beside those of `skills`. */
  builtIns(view: CatalogView, skills: readonly Skill[], { meta, results }: ToolChoice): Tool[] {
    const withResults = results ?? skills.some(({ mode }) => mode === 'async');
    const names = [...(meta ? META_TOOLS : []), ...(withResults ? (['get_result'] as const) : [])];
    return names.map((name) => builtInTool(view, name));
  }

  /** With a query, the best first. */
  async select(
    view: CatalogView,
    { tag, query, limit = TOOL_LIMITS.matches }: Selection,
  ): Promise<readonly Skill[]> {
    if (!query) return this.skills(view, tag);
    return (await this.#rank(view, { tag, query, limit })).ranked.map(({ skill }) => skill);
  }

  async search(view: CatalogView, selection: Selection & { query: string }): Promise<Route> {
    const { route, ranked } = await this.#rank(view, selection);
    const matches = ranked.map(({ match, skill }) => ({ ...match, summary: skill.summary }));
    return { ...route, matches, confident: route.confident && matches[0]?.id === route.matches[0]?.id };
  }

  async #rank(
    view: CatalogView,
    { tag, query, limit = TOOL_LIMITS.matches }: Selection & { query: string },
  ): Promise<Ranked> {
    // The router keeps one index for the whole view, so what is not on offer is dropped afterwards.
    const route = await this.parts.router.route(view, query, ROUTING_LIMITS.matches);
    const found = new Set(route.matches.map(({ id }) => id));
    const offered = this.skills(view, tag).filter(({ id }) => found.has(id));
    const ranked = route.matches.flatMap((match) =>
      offered.filter(({ id }) => id === match.id).map((skill) => ({ match, skill })),
    );
    return { route, ranked: ranked.slice(0, limit) };
  }
}

interface Ranked {
  route: Route;
  ranked: { match: Route['matches'][number]; skill: Skill }[];
}
