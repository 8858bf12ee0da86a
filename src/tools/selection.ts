import { type CatalogView, mayReturnJob } from '../catalog/view.ts';
import type { Caller, CallOptions } from '../core/call.ts';
import { type Action, ERRORS } from '../core/errors.ts';
import { shorten } from '../schema/values.ts';
import { SEARCH_LIMITS } from '../search/limits.ts';
import type { Route, Router } from '../search/router.ts';
import type { Skill } from '../skill/skill.ts';
import { mayUseWorkspaces } from '../workspaces/workspaces.ts';
import { builtInName, builtInTool, META_TOOLS, type Tool, toolOf } from './definitions.ts';
import { TOOL_LIMITS } from './limits.ts';
import { signatureOf } from './signatures.ts';
import { CALLING_SKILLS, WORKSPACE_TOOLS } from './workspace-definitions.ts';

interface SkillFilter {
  tag?: string;
  query?: string;
  limit?: number;
}

interface ToolChoice extends SkillFilter {
  /** List the meta-tools instead of one tool per skill. */
  meta?: boolean;
  /** Whether to list `get_result`. By default it is listed only together with a skill that may return a job, or runs scripts. */
  results?: boolean;
  /** False leaves out the workspace tools. */
  workspaces?: boolean;
}

/** An MCP client's identity and tool list options. Defined here because both `http` and `mcp` use it. */
export interface McpClient {
  options: CallOptions;
  choice: Pick<ToolChoice, 'meta' | 'results' | 'tag' | 'workspaces'> & {
    /** False sends neither output schemas nor `structuredContent`. The default depends on the client's name. */
    structured?: boolean;
    /** False lists input schemas as their authors wrote them. */
    portable?: boolean;
  };
  /** The prefix that makes a link such as `/v1/invocations/…` absolute. */
  origin: string;
  idempotencyKey?: string;
}

/** Selects the skills and built-in tools to list for a model. */
export class ToolSelector {
  readonly #available = new WeakMap<readonly Skill[], readonly Skill[]>();

  constructor(
    private readonly router: Pick<Router, 'route'>,
    private readonly model: { readonly configured: boolean },
    private readonly hasWorkspaces: boolean,
  ) {}

  offersWorkspaces(caller: Caller, { workspaces = true }: ToolChoice = {}): boolean {
    return workspaces && this.hasWorkspaces && mayUseWorkspaces(caller);
  }

  workspaceTools(view: CatalogView, caller: Caller, choice: ToolChoice): Tool[] {
    const tools = this.offersWorkspaces(caller, choice) ? Object.entries(WORKSPACE_TOOLS) : [];
    return tools.map(([name, tool]) => ({ name: builtInName(view, name), ...tool }));
  }

  /** Returns the tools for one provider request. If there are more than `maxTools`, returns the meta-tools. */
  async tools(view: CatalogView, caller: Caller, choice: ToolChoice, maxTools: number): Promise<Tool[]> {
    const skills = choice.meta ? [] : await this.select(view, choice);
    const workspaceTools = this.workspaceTools(view, caller, choice);
    if (skills.length <= maxTools) {
      const builtIns = [...this.builtIns(view, skills, choice), ...workspaceTools];
      if (skills.length + builtIns.length <= maxTools) return [...skills.map(toolOf), ...builtIns];
    }
    return [...this.builtIns(view, [], { ...choice, meta: true }), ...workspaceTools];
  }

  /** Returns skills sorted by id. Model-backed skills are omitted if no model is configured. */
  availableSkills({ skills }: CatalogView, tag?: string): readonly Skill[] {
    let available = this.#available.get(skills);
    if (!available) {
      available = skills.filter(({ kind }) => !kind.needsModel || this.model.configured);
      this.#available.set(skills, available);
    }
    return tag ? available.filter(({ tags }) => tags.includes(tag)) : available;
  }

  /** Returns the built-in tools to list together with `skills`. */
  builtIns(view: CatalogView, skills: readonly Skill[], { meta, results }: ToolChoice): Tool[] {
    const withResults =
      results ?? skills.some((skill) => mayReturnJob(view, skill) || skill.kind.runsScripts);
    const names = [...(meta ? META_TOOLS : []), ...(withResults ? (['get_result'] as const) : [])];
    return names.map((name) => builtInTool(view, name));
  }

  /** Returns the skills that pass the filter. With a query, the best match is first. */
  async select(view: CatalogView, { tag, query, limit }: SkillFilter): Promise<readonly Skill[]> {
    if (!query) return this.availableSkills(view, tag);
    return (await this.#rank(view, { tag, query, limit })).ranked.map(({ skill }) => skill);
  }

  /** Implements `search_skills`. */
  async search(view: CatalogView, filter: SkillFilter & { query: string }): Promise<Route> {
    const { route, ranked } = await this.#rank(view, filter);
    const matches = ranked.map(({ match, skill }) => ({ ...match, summary: skill.summary }));
    return { ...route, matches, confident: route.confident && matches[0]?.id === route.matches[0]?.id };
  }

  async #rank(
    view: CatalogView,
    { tag, query, limit = TOOL_LIMITS.matches }: SkillFilter & { query: string },
  ): Promise<{ route: Route; ranked: { match: Route['matches'][number]; skill: Skill }[] }> {
    // The router has one index for the whole view, so unavailable skills are filtered out after ranking.
    const route = await this.router.route(view, query, SEARCH_LIMITS.matches);
    const matchedIds = new Set(route.matches.map(({ id }) => id));
    const available = this.availableSkills(view, tag).filter(({ id }) => matchedIds.has(id));
    const ranked = route.matches.flatMap((match) =>
      available.filter(({ id }) => id === match.id).map((skill) => ({ match, skill })),
    );
    return { route, ranked: ranked.slice(0, limit) };
  }
}

/** Builds a system prompt with an index of the skills and instructions for handling errors. `forCode` adds signatures. */
export function systemPrompt(skills: readonly Skill[], forCode = false): string {
  const index = skills.slice(0, TOOL_LIMITS.indexedSkills).map((skill) => {
    const line = `- ${skill.id}: ${shorten(skill.summary.replace(/\s+/g, ' '), TOOL_LIMITS.summaryChars)}`;
    return forCode && !skill.kind.runsScripts ? `${line}\n  ${signatureOf(skill)}` : line;
  });
  if (skills.length > index.length)
    index.push(`There are ${skills.length - index.length} more skills. Find them with search_skills.`);
  return [
    'You can call these skills as tools. Use one when it matches the task, and never invent a required argument.',
    ...index,
    ...(forCode ? ['', CALLING_SKILLS] : []),
    '',
    `${ERROR_GUIDE}\n`,
  ].join('\n');
}

const ACTION_INSTRUCTIONS: Record<Action, string> = {
  fix_and_retry: 'correct every argument named in the message, then call again',
  retry_later: 'wait briefly, then retry once',
  try_another_way: 'do not repeat the call; use different arguments or another skill',
  tell_user: 'do not retry; tell the user what went wrong',
};

export const ERROR_GUIDE: string = [
  'A failed call returns an error with a code and an action. Follow the action:',
  ...Object.entries(ACTION_INSTRUCTIONS).map(([action, instruction]) => {
    const codes = Object.entries(ERRORS).filter(([, error]) => error.action === action);
    return `- ${action} (${codes.map(([code]) => code).join(', ')}): ${instruction}.`;
  }),
  'If outcome_unknown is true, the call may already have taken effect. Never repeat it.',
].join('\n');
