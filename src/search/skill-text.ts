import { isJsonObject, type Json } from '../core/json.ts';
import type { Skill } from '../skill/skill.ts';
import { SEARCH_LIMITS } from './limits.ts';

/** What routing reads of a skill. */
export type SearchableSkill = Pick<
  Skill,
  | 'id'
  | 'name'
  | 'version'
  | 'digest'
  | 'description'
  | 'tags'
  | 'routingKeywords'
  | 'negativeKeywords'
  | 'exampleRequests'
  | 'inputSchema'
> & { readonly source: Pick<Skill['source'], 'skillMdBody'> };

export interface Field {
  text: string;
  /** What one mention is worth, where one in the description is worth 1. */
  weight: number;
  /** Mentions count for less in a field that is longer than this, and for more in a shorter one. */
  usualWords: number;
}

export function fieldsOf(skill: SearchableSkill): Field[] {
  const schema: SchemaText = { names: [], descriptions: [], choices: [] };
  readSchema(skill.inputSchema, schema, 0);
  const field = (texts: readonly string[], weight: number, usualWords: number): Field => ({
    text: texts.join('\n').slice(0, SEARCH_LIMITS.fieldChars),
    weight,
    usualWords,
  });
  return [
    field([skill.id], 1.5, 3),
    field(skill.name === skill.id ? [] : [skill.name], 1, 3),
    field([withoutDisclaimers(skill.description)], 1, 14),
    field([...skill.routingKeywords, ...skill.tags], 1, 8),
    field(skill.exampleRequests, 0.4, 60),
    field(schema.names, 0.4, 8),
    field(schema.descriptions, 0.6, 40),
    field(schema.choices, 0.8, 10),
    field([withoutDisclaimers(skill.source.skillMdBody ?? '')], 0.3, 200),
  ];
}

/** A text without its "not for …" sentences. */
export function withoutDisclaimers(text: string): string {
  return splitDisclaimers(text.slice(0, SEARCH_LIMITS.fieldChars)).claims;
}

interface SchemaText {
  names: string[];
  descriptions: string[];
  choices: string[];
}

function readSchema(schema: Json | undefined, text: SchemaText, depth: number): void {
  if (Array.isArray(schema)) for (const branch of schema) readSchema(branch, text, depth);
  if (!isJsonObject(schema) || depth > SEARCH_LIMITS.schemaDepth) return;
  const { description, properties, $defs, definitions, items, anyOf, oneOf, allOf } = schema;
  if (typeof description === 'string') text.descriptions.push(withoutDisclaimers(description));
  for (const choice of Array.isArray(schema.enum) ? schema.enum : [])
    if (typeof choice === 'string') text.choices.push(choice);
  if (isJsonObject(properties)) text.names.push(Object.keys(properties).join(' '));
  const members = [properties, $defs, definitions].filter(isJsonObject).map((group) => Object.values(group));
  for (const part of [...members, items, anyOf, oneOf, allOf]) readSchema(part, text, depth + 1);
}

/** What follows one of these, to the end of its sentence, is what the skill is not for. */
const OPENS_DISCLAIMER = new RegExp(
  [
    String.raw`\b(?:not|never|isn['’]t)\s+(?:(?:intended|meant|designed|suitable|suited|appropriate|responsible|to\s+be\s+used|used)\s+(?:for|to|when|with|on|if)|for)\b`,
    String.raw`\b(?<!\b(?:who|that|which|they) )(?:(?:do|does|should|must|will|can)\s*not|(?:do|does|wo|ca|should)n['’]?t|never)\s+(?:be\s+)?(?:used?|call|invoke|trigger|handles?|covers?|supports?|apply)\b`,
    String.raw`\b(?:when\s+not\s+to\s+use|avoid\s+(?:using|for|when)|unsuitable\s+for)\b`,
    String.raw`\b(?<=^|[,;(]\s?|\bbut\s)(?:(?:it|this\s+(?:skill|tool))\s+)?(?:does\s+not|doesn['’]t|cannot|can['’]t)\b`,
    '不适用|不适合|不负责|不用于|不可用于|不能用于|不要用|不要使用|请勿|勿用于|不支持|不处理|不適用|不適合|不負責|不用於',
  ].join('|'),
  'i',
);

/** These name the excluded thing first, or send the reader elsewhere, so their whole clause goes. */
const CLOSES_DISCLAIMER =
  /\b(?:(?:is|are)\s+(?:not\s+(?:supported|handled|covered)|out\s+of\s+scope)|(?:use|see|call)(?:\s+\S+){1,7}\s+(?:instead(?!\s+of)|for\s+(?:that|those)\.?$))|请改用|不在.{0,12}范围/i;

const BLOCK_START = new RegExp(
  [
    String.raw`\n(?=[ \t]*(?:\n|[-*•#]|\d+[.)、]))`,
    // Descriptions get wrapped, so any other line break counts only where the text does not run on.
    String.raw`\n(?<=^#.*\n)`,
    String.raw`\n(?<!(?:[,，、:：]|\b(?:or|and|for))\n)(?=[\p{Lu}\p{sc=Han}])`,
  ].join('|'),
  'mu',
);
const SENTENCE_START = new RegExp(
  [
    String.raw`(?<=[。！？])`,
    String.raw`(?<=[.!?])(?<!\b(?:e\.g|i\.e|vs)\.)(?!(?<=\betc\.)\s+\p{Ll})(?:\s+|(?=\p{sc=Han}))`,
    String.raw`(?<=[;；，])(?=\s?(?:[仅只]?适?用于|use (?:it|this) (?:for|when|to)\b))`,
  ].join('|'),
  'u',
);
const HEADING = /^#+\s/;
const LIST_ITEM = /^(?:[-*•]\s|\d+[.)、])/;

/** Takes the "not for …" sentences out of a description or a Markdown guide. */
export function splitDisclaimers(text: string): { claims: string; disclaims: boolean } {
  const claims: string[] = [];
  let disclaims = false;
  let inside: 'section' | 'list' | undefined;
  for (const block of text
    .replaceAll('\r', '')
    .split(BLOCK_START)
    .map((each) => each.trim())) {
    if (HEADING.test(block) || (inside === 'list' && block && !LIST_ITEM.test(block))) inside = undefined;
    for (const sentence of inside ? [] : block.split(SENTENCE_START)) {
      const cut = disclaimerStart(sentence.trim());
      claims.push(sentence.trim().slice(0, cut));
      if (cut === undefined) continue;
      disclaims = true;
      if (HEADING.test(block)) inside = 'section';
      else if (/[:：]\*{0,2}$/.test(sentence)) inside = 'list';
    }
  }
  return { claims: disclaims ? claims.join('\n') : text, disclaims };
}

function disclaimerStart(sentence: string): number | undefined {
  const opening = OPENS_DISCLAIMER.exec(sentence);
  if (opening) {
    // "For refunds, do not use this skill": nothing follows, so the subject came first.
    const rest = sentence.slice(opening.index + opening[0].length);
    return /^\s*(?:it|this(?: skill| tool)?|于?[本此该]技能)?[.。!！]$/i.test(rest) ? 0 : opening.index;
  }
  const closing = CLOSES_DISCLAIMER.exec(sentence);
  if (!closing) return undefined;
  return Math.max(sentence.lastIndexOf(';', closing.index), sentence.lastIndexOf('；', closing.index)) + 1;
}
