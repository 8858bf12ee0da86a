import { isJsonObject, type Json, type JsonObject } from '../../core/json.ts';
import type { Skill } from '../../skill/definition.ts';
import { sampleInput } from '../../skill/schema/sample.ts';
import { HTTP_LIMITS } from '../limits.ts';

export interface OpenApiDocument {
  paths: Record<string, unknown>;
  components: { schemas: Record<string, unknown> };
}

/** The document with a typed operation, and a working example, for each of the first skills. */
export function withSkillOperations(document: OpenApiDocument, skills: readonly Skill[]): OpenApiDocument {
  const paths: OpenApiDocument['paths'] = {};
  const schemas = { ...document.components.schemas };
  for (const skill of skills.slice(0, HTTP_LIMITS.documentedSkills)) {
    const component = (suffix: string, schema: JsonObject): JsonObject => {
      const $ref = `#/components/schemas/${skill.id}.${suffix}`;
      schemas[`${skill.id}.${suffix}`] = rebased(schema, $ref);
      return { $ref };
    };
    const post = operation(skill, component('input', skill.inputSchema), component('output', skill.outputSchema ?? {}));
    paths[`/v1/skills/${skill.id}/invoke`] = { post };
  }
  return { ...document, paths: { ...paths, ...document.paths }, components: { ...document.components, schemas } };
}

function operation(skill: Skill, input: JsonObject, output: JsonObject): JsonObject {
  const json = (media: JsonObject): JsonObject => ({ 'application/json': media });
  const result = { allOf: [{ $ref: '#/components/schemas/Result' }], properties: { data: output } };
  return {
    operationId: `invoke_${skill.id}`,
    tags: ['skills'],
    summary: skill.summary,
    description: asText(`${skill.description}\n\nVersion ${skill.version}.`),
    requestBody: {
      required: true,
      content: json({ schema: { type: 'object', properties: { input } }, example: { input: sampleInput(skill) } }),
    },
    responses: {
      200: { description: "The skill's result", content: json({ schema: result }) },
      default: { description: 'The failure', content: json({ schema: { $ref: '#/components/schemas/ErrorAnswer' } }) },
    },
  };
}

/** Inside the document, `#` is the document's root and no longer the schema's. */
function rebased(value: Json, root: string, key?: string): Json {
  if (Array.isArray(value)) return value.map((item) => rebased(item, root));
  if (typeof value === 'string' && key === 'description') return asText(value);
  if (typeof value === 'string' && key === '$ref' && /^#(\/|$)/.test(value)) return root + value.slice(1);
  if (!isJsonObject(value)) return value;
  const entries = Object.entries(value).filter(([name]) => name !== '$id' && name !== '$schema');
  return Object.fromEntries(entries.map(([name, item]) => [name, rebased(item, root, name)]));
}

/** Swagger UI renders descriptions as Markdown, where a tag or an image would be more than text. */
function asText(description: string): string {
  return description.replace(/<(?=[A-Za-z/!?])|(?<=!)\[/g, '\\$&');
}
