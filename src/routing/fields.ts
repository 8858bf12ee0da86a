import { isJsonObject, type Json } from '../core/json.ts';
import type { Skill } from '../skill/definition.ts';
import { splitDisclaimers } from './language/disclaimers.ts';
import { ROUTING_LIMITS } from './limits.ts';

/** What routing reads of a skill. */
export type Routable = Pick<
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
> & { readonly source: Pick<Skill['source'], 'guide'> };

export interface Field {
  text: string;
  /** What one mention is worth, where one in the description is worth 1. */
  weight: number;
  /** Mentions count for less in a field that is longer than this, and for more in a shorter one. */
  usualWords: number;
}

export function fieldsOf(skill: Routable): Field[] {
  const schema: SchemaText = { names: [], descriptions: [], choices: [] };
  readSchema(skill.inputSchema, schema, 0);
  const field = (texts: readonly string[], weight: number, usualWords: number): Field => ({
    text: texts.join('\n').slice(0, ROUTING_LIMITS.fieldChars),
    weight,
    usualWords,
  });
  return [
    field([skill.id], 1.5, 3),
    field(skill.name === skill.id ? [] : [skill.name], 1, 3),
    field([claimsOf(skill.description)], 1, 14),
    field([...skill.routingKeywords, ...skill.tags], 1, 8),
    field(skill.exampleRequests, 0.4, 60),
    field(schema.names, 0.4, 8),
    field(schema.descriptions, 0.6, 40),
    field(schema.choices, 0.8, 10),
    field([claimsOf(skill.source.guide ?? '')], 0.3, 200),
  ];
}

/** A text without its "not for …" sentences. */
export function claimsOf(text: string): string {
  return splitDisclaimers(text.slice(0, ROUTING_LIMITS.fieldChars)).claims;
}

interface SchemaText {
  names: string[];
  descriptions: string[];
  choices: string[];
}

function readSchema(schema: Json | undefined, text: SchemaText, depth: number): void {
  if (Array.isArray(schema)) for (const branch of schema) readSchema(branch, text, depth);
  if (!isJsonObject(schema) || depth > ROUTING_LIMITS.schemaDepth) return;
  const { description, properties, $defs, definitions, items, anyOf, oneOf, allOf } = schema;
  if (typeof description === 'string') text.descriptions.push(claimsOf(description));
  for (const choice of Array.isArray(schema.enum) ? schema.enum : [])
    if (typeof choice === 'string') text.choices.push(choice);
  if (isJsonObject(properties)) text.names.push(Object.keys(properties).join(' '));
  const members = [properties, $defs, definitions].filter(isJsonObject).map((group) => Object.values(group));
  for (const part of [...members, items, anyOf, oneOf, allOf]) readSchema(part, text, depth + 1);
}
