import type { CatalogView } from '../../catalog/view.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson } from '../../core/json.ts';
import { objectOf } from '../../schema/keywords.ts';
import { sampleInput } from '../../schema/sample.ts';
import type { Skill } from '../../skill/skill.ts';
import { HTTP_LIMITS } from '../limits.ts';

export interface OpenApiDocument {
  info: object;
  paths: Record<string, Record<string, Operation>>;
  components: { schemas: Record<string, Json> };
}

interface Operation {
  operationId: string;
  tags: string[];
  summary: string;
  description?: string;
  parameters?: { name: string; in: string; schema: JsonObject; example?: Json }[];
  requestBody?: { required: boolean; content: Record<string, { schema: JsonObject; example?: Json }> };
  responses: object;
}

const JSON_TYPE = 'application/json';
const FORM_TYPE = 'multipart/form-data';

/** Adds a typed copy of the invoke operation for each skill, up to the limit. */
export function withSkillOperations(document: OpenApiDocument, view: CatalogView): OpenApiDocument {
  const invoke = document.paths['/v1/skills/{ref}/invoke']!.post!;
  const paths: OpenApiDocument['paths'] = {};
  const schemas = { ...document.components.schemas };
  for (const skill of view.skills.slice(0, HTTP_LIMITS.documentedSkills)) {
    const input = addComponent(schemas, `${skill.id}.input`, skill.inputSchema);
    const data = addComponent(schemas, `${skill.id}.output`, skill.outputSchema ?? {});
    const { content } = withInput(invoke, sampleInput(skill)).requestBody!;
    const json = content[JSON_TYPE]!;
    const body = { ...json.schema, required: ['input'], properties: { ...objectOf(json.schema.properties), input } };
    const form = { ...content[FORM_TYPE]!.schema, required: ['input'] };
    const result = { allOf: [{ $ref: '#/components/schemas/Result' }, { type: 'object', properties: { data } }] };
    const versions = { type: 'string', enum: view.versions(skill.id).map(({ version }) => version) };
    const post = {
      operationId: `invoke_${skill.id}`,
      tags: ['skills'],
      summary: skill.summary,
      description: escapeMarkdown(`${skill.description}\n\nThe schemas are those of version ${skill.version}.`),
      parameters: invoke.parameters
        ?.filter((parameter) => parameter.in !== 'path')
        .map((parameter) => (parameter.name === 'version' ? { ...parameter, schema: versions } : parameter)),
      requestBody: { required: true, content: { [JSON_TYPE]: { ...json, schema: body }, [FORM_TYPE]: { schema: form } } },
      responses: {
        ...invoke.responses,
        200: { description: "The skill's result", content: { [JSON_TYPE]: { schema: result } } },
      },
    };
    paths[`/v1/skills/${skill.id}/invoke`] = { post };
  }
  return { ...document, paths: { ...paths, ...document.paths }, components: { ...document.components, schemas } };
}

/**
 * Gives each JSON body an example that works: Swagger UI would otherwise fill every optional field with "string".
 * Examples that need a skill use one that this caller has, and that has no effects if possible.
 */
export function withExamples(document: OpenApiDocument, view: CatalogView | undefined): OpenApiDocument {
  const skills = view?.skills.slice(0, HTTP_LIMITS.documentedSkills) ?? [];
  const skill = skills.find((each) => !each.kind.needsModel && !view?.hasEffects(each)) ?? skills[0];
  const bodies = skill ? exampleBodies(skill) : {};

  const complete = (path: string, operation: Operation): Operation => {
    const { operationId, requestBody } = operation;
    const named: JsonObject = skill && path.startsWith('/v1/skills/') ? { ref: skill.id, id: skill.id } : {};
    const parameters = operation.parameters?.map((parameter) =>
      parameter.in === 'path' ? { example: named[parameter.name], ...parameter } : parameter,
    );
    const json = requestBody?.content[JSON_TYPE];
    if (!requestBody || !json) return { ...operation, parameters };
    const example = bodies[operationId] ?? json.example ?? sampleOf(json.schema);
    const content = { ...requestBody.content, [JSON_TYPE]: { ...json, example } };
    // A missing body is read as `{}`.
    const completed = { ...operation, parameters, requestBody: { required: 'required' in json.schema, content } };
    return skill && operationId === 'invokeSkill' ? withInput(completed, sampleInput(skill)) : completed;
  };
  const paths = mapValues(document.paths, (methods, path) => mapValues(methods, (each) => complete(path, each)));
  return { ...document, paths };
}

function exampleBodies(skill: Skill): Record<string, Json> {
  const { id, version } = skill;
  const input = sampleInput(skill);
  const toolCall = { id: 'call_1', type: 'function', function: { name: id, arguments: stringifyJson(input) } };
  return {
    checkOutput: { input, output: sampleOf(skill.outputSchema ?? {}) },
    extractArguments: { text: skill.exampleRequests[0] ?? skill.summary },
    runToolCalls: { format: 'openai', calls: [toolCall] },
    setRelease: { stable: version },
    replayCalls: { against: `${id}@${version}`, since: '24h' },
    putAgent: { skills: { [id]: version } },
  };
}

function sampleOf(schema: JsonObject): JsonObject {
  return sampleInput({ inputSchema: schema, examples: [], parameterExamples: {} });
}

/** Sets the example input of an invoke operation, for both of its media types. */
function withInput(operation: Operation, input: JsonObject): Operation {
  const { [JSON_TYPE]: json, [FORM_TYPE]: form } = operation.requestBody!.content;
  const fields = objectOf(form!.schema.properties);
  const properties = { ...fields, input: { ...objectOf(fields.input), examples: [stringifyJson(input)] } };
  const content = {
    [JSON_TYPE]: { ...json!, example: { input } },
    [FORM_TYPE]: { schema: { ...form!.schema, properties } },
  };
  return { ...operation, requestBody: { ...operation.requestBody!, content } };
}

/**
 * Adds a skill's schema to the document's, and returns a reference to it. Its `$defs` become components too, because
 * client generators take them for a required property.
 */
function addComponent(components: Record<string, Json>, name: string, schema: JsonObject): JsonObject {
  const $ref = `#/components/schemas/${name}`;
  const { $defs, ...rest } = schema;
  const definitions = Object.entries(objectOf($defs));
  const canMove = definitions.every(([key]) => /^[\w.-]+$/.test(key));
  const rebase = (pointer: string): string => $ref + pointer.slice(1).replace(/^\/\$defs\//, canMove ? '.' : '$&');
  components[name] = embedSchema(canMove ? rest : schema, rebase);
  if (canMove) for (const [key, definition] of definitions) components[`${name}.${key}`] = embedSchema(definition, rebase);
  return { $ref };
}

const VALUE_KEYWORDS = new Set(['const', 'default', 'enum', 'example', 'examples']);
const MAP_KEYWORDS = new Set(['$defs', 'definitions', 'dependentSchemas', 'patternProperties', 'properties']);

/** Prepares a schema for embedding in the document, where `#` refers to the document's root, not the schema's. */
function embedSchema(schema: Json, rebase: (pointer: string) => string): Json {
  if (Array.isArray(schema)) return schema.map((item) => embedSchema(item, rebase));
  if (!isJsonObject(schema)) return schema;
  const keywords = Object.entries(schema).filter(([keyword]) => keyword !== '$id' && keyword !== '$schema');
  const embedded = mapValues(Object.fromEntries(keywords), (value, keyword) => {
    if (VALUE_KEYWORDS.has(keyword)) return value;
    if (MAP_KEYWORDS.has(keyword)) return mapValues(objectOf(value), (item) => embedSchema(item, rebase));
    if (typeof value !== 'string') return embedSchema(value, rebase);
    if (keyword === '$ref' && /^#(\/|$)/.test(value)) return rebase(value);
    return keyword === 'description' ? escapeMarkdown(value) : value;
  });
  // Client generators would take an object with no properties for an empty one.
  const isFreeForm = schema.type === 'object' && !keywords.some(([keyword]) => /properties$|Of$|\$ref/i.test(keyword));
  return isFreeForm ? { ...embedded, additionalProperties: true } : embedded;
}

/** Swagger UI renders descriptions as Markdown, so HTML tags and images must be escaped. */
function escapeMarkdown(description: string): string {
  return description.replace(/<(?=[A-Za-z/!?])|(?<=!)\[/g, '\\$&');
}

function mapValues<From, To>(object: Record<string, From>, map: (value: From, key: string) => To): Record<string, To> {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]));
}
