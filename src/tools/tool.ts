import { stringifyJson, type JsonObject } from '../core/json.ts';
import type { Example, Skill } from '../skill/definition.ts';
import { objectOf } from '../skill/schema/keywords.ts';
import { memberOf } from '../skill/schema/pointer.ts';
import { fileParametersOf } from './file-parameters.ts';
import { TOOL_LIMITS } from './limits.ts';

/** What a model is told about something that it may call, in no provider's format. */
export interface Tool {
  name: string;
  description: string;
  inputSchema: JsonObject;
  /** Stands in for `inputSchema` where a strict mode cannot say what that does. */
  strictSchema?: JsonObject;
}

const tools = new WeakMap<Skill, Tool>();

export function toolOf(skill: Skill): Tool {
  let tool = tools.get(skill);
  if (!tool) {
    tool = { name: skill.id, description: descriptionOf(skill), inputSchema: parametersOf(skill) };
    tools.set(skill, tool);
  }
  return tool;
}

function descriptionOf(skill: Skill): string {
  let description = skill.description.trim() || skill.name;
  for (const example of skill.examples) {
    const longer = `${description}\nExample: ${exampleText(example)}`;
    if (longer.length <= TOOL_LIMITS.descriptionChars) description = longer;
  }
  return description;
}

function exampleText(example: Example): string {
  if (typeof example === 'string') return example.trim();
  const { input, thought, output } = example;
  const result = output === undefined ? '' : ` gives ${stringifyJson(output)}`;
  return `${stringifyJson(input)}${result}${thought ? ` (${thought.trim()})` : ''}`;
}

function parametersOf(skill: Skill): JsonObject {
  const { inputSchema, parameterExamples } = skill;
  const declared = Object.entries(objectOf(inputSchema.properties)).map(([name, schema]) => {
    const examples = memberOf(parameterExamples, name);
    if (!Array.isArray(examples) || examples.length === 0) return [name, schema];
    const { description } = objectOf(schema);
    const before = typeof description === 'string' ? `${description.trim()} ` : '';
    const written = examples.map((example) => stringifyJson(example)).join(', ');
    return [name, { ...objectOf(schema), description: `${before}Examples: ${written}` }];
  });
  const properties = { ...(Object.fromEntries(declared) as JsonObject), ...fileParametersOf(skill) };
  if (Object.keys(properties).length > 0) return { ...inputSchema, type: 'object', properties };
  // With no list of properties at all, a skill takes any; strict modes must not close it.
  const takesAny = !['properties', 'additionalProperties', '$ref', 'allOf', 'anyOf', 'oneOf'].some(
    (key) => key in inputSchema,
  );
  return { ...inputSchema, type: 'object', ...(takesAny && { additionalProperties: true }) };
}
