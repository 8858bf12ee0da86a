import type { CatalogView } from '../catalog/view.ts';
import type { CallOptions } from '../core/call.ts';
import { type Action, ERRORS } from '../core/errors.ts';
import { shorten } from '../schema/values.ts';
import { SEARCH_LIMITS } from '../search/limits.ts';
import type { Route, Router } from '../search/router.ts';
import type { Skill } from '../skill/skill.ts';
import { builtInTool, META_TOOLS, type Tool, toolOf } from './definitions.ts';
import { TOOL_LIMITS } from './limits.ts';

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
export class ToolSelector {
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
    const route = await this.parts.router.route(view, query, SEARCH_LIMITS.matches);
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

/** A system prompt: the index of skills, and what to do about each error. */
export function promptFor(skills: readonly Skill[]): string {
  const index = skills
    .slice(0, TOOL_LIMITS.indexedSkills)
    .map(({ id, summary }) => `- ${id}: ${shorten(summary.replace(/\s+/g, ' '), SUMMARY_CHARS)}`);
  if (skills.length > index.length)
    index.push(`There are ${skills.length - index.length} more: find them with search_skills.`);
  return [
    'You can call these skills as tools. Use one when it fits the task, and never invent a required argument.',
    ...index,
    '',
    `${ERROR_GUIDE}\n`,
  ].join('\n');
}

const SUMMARY_CHARS = 160;

const ADVICE: Record<Action, string> = {
  fix_and_retry: 'correct every argument that the message names, and call again',
  retry_later: 'wait a moment, and try once more',
  try_another_way: 'do not repeat the call; use other arguments or another skill',
  tell_user: 'do not retry; tell the user what went wrong',
};

export const ERROR_GUIDE: string = [
  'A failed call returns an error with a code and an action. Follow the action:',
  ...Object.entries(ADVICE).map(([action, advice]) => {
    const codes = Object.entries(ERRORS).filter(([, error]) => error.action === action);
    return `- ${action} (${codes.map(([code]) => code).join(', ')}): ${advice}.`;
  }),
  'If outcome_unknown is true, the work may have been done: never repeat that call.',
].join('\n');

/** An MCP client: who it is, and how it wants the tools. */
export interface McpClient {
  options: CallOptions;
  choice: Pick<ToolChoice, 'meta' | 'results' | 'tag'>;
  /** Makes a link such as `/v1/invocations/…` absolute. */
  origin: string;
}
