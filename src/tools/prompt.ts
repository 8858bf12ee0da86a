import { ERRORS, type Action } from '../core/errors.ts';
import type { Skill } from '../skill/definition.ts';
import { shorten } from '../skill/schema/values.ts';
import { TOOL_LIMITS } from './limits.ts';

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
