import type { ChatCompletionTool } from 'openai/resources/chat/completions';
import { Failure } from '../../core/errors.ts';
import type { ModelClient } from '../../model/client.ts';
import type { Case } from '../../skill/cases.ts';
import type { Skill } from '../../skill/definition.ts';
import { prepareInput } from '../../skill/schema/input.ts';
import type { Router } from '../../routing/router.ts';
import { QUALITY_LIMITS } from '../limits.ts';
import { argumentsOf } from './call.ts';
import { exactDifferences } from './differences.ts';
import { failed, PASSED, skipped, unlessSame, type Verdict } from './verdict.ts';

export interface Selector {
  model: Pick<ModelClient, 'configured' | 'chooseTool'>;
  /** The tools that an agent would be given for these skills. */
  toolsOf: (skills: readonly Skill[]) => ChatCompletionTool[];
}

export interface SelectionVerdict extends Verdict {
  /** The tool that the model called; null if it called none. */
  picked?: string | null;
}

/** Asks the model the case's request, and judges the tool that it calls and the arguments that it gives. */
export async function checkSelection(
  skill: Skill,
  { request = '', input, error }: Case,
  { offered, router, model, toolsOf }: Selector & { offered: readonly Skill[]; router: Router },
): Promise<SelectionVerdict> {
  if (!model.configured) return skipped('It needs a model: set SKILLHOST_MODEL_URL and SKILLHOST_MODEL.');
  const tools = toolsOf(await shortlist(skill, request, offered, router));
  const signal = AbortSignal.timeout(QUALITY_LIMITS.selectionTimeoutMs);
  const call = await model.chooseTool({ messages: [{ role: 'user', content: request }], tools }, signal);
  const picked = call?.name ?? null;
  if (call?.name !== skill.id)
    return { ...failed(`The model picks ${picked ?? 'no skill'} for "${request}".`), picked };
  if (error === 'INVALID_PARAMS') return { ...PASSED, picked };
  try {
    const given = prepareInput(skill, { source: 'text', text: call.arguments }).input;
    const wanted = input === undefined ? given : prepareInput(skill, argumentsOf(input)).input;
    // An optional argument that the case leaves out is the model's to choose.
    return { ...unlessSame("The model's input", exactDifferences({ ...given, ...wanted }, given)), picked };
  } catch (thrown) {
    return { ...failed(`The arguments are refused: ${Failure.from(thrown).message}`), picked };
  }
}

/** The whole catalog if a model takes that many tools; otherwise the skill and its nearest rivals. */
async function shortlist(
  skill: Skill,
  request: string,
  skills: readonly Skill[],
  router: Router,
): Promise<readonly Skill[]> {
  if (skills.length <= QUALITY_LIMITS.tools) return skills;
  const { matches } = await router.route({ skills }, request, QUALITY_LIMITS.tools - 1);
  const ids = new Set([skill.id, ...matches.map(({ id }) => id)]);
  return skills.filter(({ id }) => ids.has(id));
}
