import { KeywordTable } from '../../routing/keywords.ts';
import { splitDisclaimers } from '../../routing/language/disclaimers.ts';
import type { Skill } from '../../skill/definition.ts';
import type { Flaw, Subject } from './rule.ts';

const VAGUE_WORDS = new Set(
  `a action agent all analyze api assistant bar baz call check common content core data default demo do doit
  example exec execute fetch foo func function general generic get go handle handler help helper helpers info
  input it item items job main make manage manager misc my new op other process processor query request run
  runner sample script search service set skill something stuff task temp test the thing things tmp tool tools
  update util utility utils v work worker`.split(/\s+/),
);

/** Whether a model or the router can tell when to choose the skill. */
export function* findability({ skill }: Subject): Generator<Flaw> {
  const words =
    skill.id
      .replace(/([a-z])([A-Z])/g, '$1 $2')
      .toLowerCase()
      .match(/[a-z]+/g) ?? [];
  if (words.every((word) => word.length === 1 || VAGUE_WORDS.has(word)))
    yield { rule: 'vague-id', at: ['id'], message: `The id "${skill.id}" does not say what the skill does.` };
  // Nobody chooses an internal skill by its description.
  if (skill.internal) return;
  if (![skill.description, skill.source.guide ?? ''].some((text) => splitDisclaimers(text).disclaims))
    yield {
      rule: 'no-when-not-to-use',
      at: ['description'],
      message: 'The description does not say when not to use the skill.',
    };
  if (skill.routingKeywords.length === 0)
    yield { rule: 'no-keywords', at: ['routing_keywords'], message: 'The skill has no routing keywords.' };
  yield* keywordConflicts(skill);
}

function* keywordConflicts({ routingKeywords, negativeKeywords }: Skill): Generator<Flaw> {
  const excluding = new KeywordTable();
  excluding.add(0, negativeKeywords);
  for (const [index, keyword] of routingKeywords.entries()) {
    const [hit] = excluding.find(keyword);
    if (!hit) continue;
    const message = `The keyword "${keyword}" can never apply, because the negative keyword "${hit.keyword}" is in it.`;
    yield { rule: 'keyword-conflict', at: ['routing_keywords', index], message };
  }
}
