import { isJsonObject, type Json } from '../core/json.ts';
import type { Skill } from '../skill/skill.ts';
import { SEARCH_LIMITS } from './limits.ts';

/** The fields of a skill that search uses. */
export type SearchableSkill = Pick<
  Skill,
  | 'id'
  | 'name'
  | 'version'
  | 'digest'
  | 'groupId'
  | 'description'
  | 'tags'
  | 'routingKeywords'
  | 'negativeKeywords'
  | 'exampleRequests'
  | 'inputSchema'
> & { readonly source: Pick<Skill['source'], 'skillMdBody'> };

interface Field {
  text: string;
  /** The weight of one occurrence, relative to an occurrence in the description. */
  weight: number;
  /** BM25's average field length. Occurrences weigh less in a longer field, and more in a shorter one. */
  averageWords: number;
}

/** Returns the weighted text fields that are indexed for a skill. */
export function fieldsOf(skill: SearchableSkill): Field[] {
  const schema: SchemaText = { names: [], descriptions: [], enumValues: [] };
  collectSchemaText(skill.inputSchema, schema, 0);
  const field = (texts: readonly string[], weight: number, averageWords: number): Field => ({
    text: texts.join('\n').slice(0, SEARCH_LIMITS.fieldChars),
    weight,
    averageWords,
  });
  return [
    // Reranking gives the id a bonus of its own, and a name usually repeats the id.
    field([skill.id], 0.4, 3),
    field(skill.name === skill.id ? [] : [skill.name], 0.4, 3),
    field([withoutDisclaimers(skill.description)], 1, 14),
    field([...skill.routingKeywords, ...skill.tags], 1, 8),
    field(skill.exampleRequests, 0.3, 60),
    field(schema.names, 0.5, 8),
    field(schema.descriptions, 0.6, 40),
    field(schema.enumValues, 1.3, 10),
    field([withoutDisclaimers(skill.source.skillMdBody ?? '')], 0.3, 200),
  ];
}

/** Truncates a text to the indexed length and removes its disclaimers ("not for …" sentences). */
export function withoutDisclaimers(text: string): string {
  return splitDisclaimers(text.slice(0, SEARCH_LIMITS.fieldChars)).claims;
}

interface SchemaText {
  names: string[];
  descriptions: string[];
  enumValues: string[];
}

function collectSchemaText(schema: Json | undefined, text: SchemaText, depth: number): void {
  if (Array.isArray(schema)) for (const branch of schema) collectSchemaText(branch, text, depth);
  if (!isJsonObject(schema) || depth > SEARCH_LIMITS.schemaDepth) return;
  const { description, properties, $defs, definitions, items, anyOf, oneOf, allOf } = schema;
  if (typeof description === 'string') text.descriptions.push(withoutDisclaimers(description));
  for (const value of Array.isArray(schema.enum) ? schema.enum : [])
    if (typeof value === 'string') text.enumValues.push(value);
  if (isJsonObject(properties)) text.names.push(Object.keys(properties).join(' '));
  const members = [properties, $defs, definitions].filter(isJsonObject).map((group) => Object.values(group));
  for (const part of [...members, items, anyOf, oneOf, allOf]) collectSchemaText(part, text, depth + 1);
}

/** A disclaimer starts at one of these phrases and continues to the end of the sentence. */
const DISCLAIMER_PREFIX = new RegExp(
  [
    String.raw`\b(?:not|never|isn['’]t)\s+(?:(?:intended|meant|designed|suitable|suited|appropriate|responsible|to\s+be\s+used|used)\s+(?:for|to|when|with|on|if)|for)\b`,
    String.raw`\b(?<!\b(?:who|that|which|they) )(?:(?:do|does|should|must|will|can)\s*not|(?:do|does|wo|ca|should)n['’]?t|never)\s+(?:be\s+)?(?:used?|call|invoke|trigger|handles?|covers?|supports?|apply)\b`,
    String.raw`\b(?:when\s+not\s+to\s+use|avoid\s+(?:using|for|when)|unsuitable\s+for)\b`,
    String.raw`\b(?<=^|[,;(]\s?|\bbut\s)(?:(?:it|this\s+(?:skill|tool))\s+)?(?:does\s+not|doesn['’]t|cannot|can['’]t)\b`,
    '不适用|不适合|不负责|不用于|不可用于|不能用于|不要用|不要使用|请勿|勿用于|不支持|不处理|不適用|不適合|不負責|不用於',
  ].join('|'),
  'i',
);

/** These phrases follow the excluded use, or refer to another skill, so the whole clause is removed. */
const DISCLAIMER_SUFFIX =
  /\b(?:(?:is|are)\s+(?:not\s+(?:supported|handled|covered)|out\s+of\s+scope)|(?:use|see|call)(?:\s+\S+){1,7}\s+(?:instead(?!\s+of)|for\s+(?:that|those)\.?$))|请改用|不在.{0,12}范围/i;

const BLOCK_START = new RegExp(
  [
    String.raw`\n(?=[ \t]*(?:\n|[-*•#]|\d+[.)、]))`,
    // Descriptions are often hard-wrapped, so other line breaks count only if the sentence does not continue.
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

/** Separates the disclaimers of a description or Markdown body from the remaining text, its `claims`. */
export function splitDisclaimers(text: string): { claims: string; disclaimers: string[] } {
  const claims: string[] = [];
  const disclaimers: string[] = [];
  let inside: 'section' | 'list' | undefined;
  for (const block of text
    .replaceAll('\r', '')
    .split(BLOCK_START)
    .map((each) => each.trim())) {
    if (HEADING.test(block) || (inside === 'list' && block && !LIST_ITEM.test(block))) inside = undefined;
    if (inside) disclaimers.push(block);
    for (const sentence of inside ? [] : block.split(SENTENCE_START)) {
      const cut = disclaimerStart(sentence.trim());
      claims.push(sentence.trim().slice(0, cut));
      if (cut === undefined) continue;
      disclaimers.push(sentence.trim().slice(cut));
      if (HEADING.test(block)) inside = 'section';
      else if (/[:：]\*{0,2}$/.test(sentence)) inside = 'list';
    }
  }
  return { claims: disclaimers.length > 0 ? claims.join('\n') : text, disclaimers };
}

function disclaimerStart(sentence: string): number | undefined {
  const prefix = DISCLAIMER_PREFIX.exec(sentence);
  if (prefix) {
    // "For refunds, do not use this skill": nothing follows the phrase, so the excluded use came before it.
    const rest = sentence.slice(prefix.index + prefix[0].length);
    return /^\s*(?:it|this(?: skill| tool)?|于?[本此该]技能)?[.。!！]$/i.test(rest) ? 0 : prefix.index;
  }
  const suffix = DISCLAIMER_SUFFIX.exec(sentence);
  if (!suffix) return undefined;
  return Math.max(sentence.lastIndexOf(';', suffix.index), sentence.lastIndexOf('；', suffix.index)) + 1;
}
