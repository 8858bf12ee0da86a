import { Failure, type Issue } from '../../core/errors.ts';
import { stringifyJson, type Json, type JsonObject } from '../../core/json.ts';
import type { Skill } from '../../skill/definition.ts';
import { checkerFor } from '../../skill/schema/checker.ts';
import { withDefaults } from '../../skill/schema/defaults.ts';
import { prepareInput } from '../../skill/schema/input.ts';
import { oncePerSchema } from '../../skill/schema/once.ts';
import { pointerKeys } from '../../skill/schema/pointer.ts';
import { describeIssues } from '../../skill/schema/validate.ts';
import type { ModelClient } from '../client.ts';
import { MODEL_LIMITS } from '../limits.ts';
import { findByModel } from './by-model.ts';
import { findByRules } from './by-rules.ts';
import { parametersOf, type Parameter } from './parameters.ts';
import { questionFor } from './question.ts';

export interface Extraction {
  input: JsonObject;
  missing: string[];
  /** Null when `input` is ready to be invoked. */
  question: string | null;
  /** Why values that were found are not in `input`. */
  issues: Issue[];
  method: 'model' | 'rules';
}

/** Fills a skill's arguments from a user's words. It runs none of the skill's code. */
export async function extract(
  model: ModelClient,
  skill: Skill,
  text: string,
  signal: AbortSignal,
): Promise<Extraction> {
  if (text.length > MODEL_LIMITS.extractCharacters)
    throw new Failure('TOO_LARGE', `text holds at most ${MODEL_LIMITS.extractCharacters} characters.`);
  const parameters = parametersOf(skill.inputSchema);
  const found =
    model.configured && parameters.length > 0 && text.trim() !== ''
      ? await findByModel(model, skill, parameters, text, signal)
      : findByRules(parameters, text);
  const { values, issues } = validOnes(skill, found);
  const input = withDefaults(checkerFor(skill.inputSchema), values) as JsonObject;
  const whole = prepare(skill, input);
  // A rule that spans parameters can call for one more, or refuse what was given.
  const faulted = new Set(Array.isArray(whole) ? whole.map(({ path }) => pointerKeys(path)[0]) : []);
  const isMissing = ({ name, required }: Parameter): boolean =>
    !Object.hasOwn(input, name) && (required || faulted.has(name));
  const missing = parameters.filter(isMissing);
  let question = missing.length > 0 ? questionFor(missing, text) : null;
  if (!question && Array.isArray(whole))
    question = `Could you say more? As it stands, ${describeIssues(whole)}`;
  const method = model.configured ? 'model' : 'rules';
  return { input, missing: missing.map(({ name }) => name), question, issues, method };
}

const partialOf = oncePerSchema(partial);

/** Mends each value as a call would, and leaves out those that its parameter refuses. */
function validOnes(skill: Skill, found: Map<string, Json>): { values: JsonObject; issues: Issue[] } {
  const inputSchema = partialOf(skill.inputSchema);
  const issues: Issue[] = [];
  const entries = [...found].flatMap(([name, value]): [string, Json][] => {
    const result = prepare({ inputSchema }, { [name]: value });
    if (!Array.isArray(result)) return Object.hasOwn(result, name) ? [[name, result[name] as Json]] : [];
    issues.push(...result);
    return [];
  });
  return { values: Object.fromEntries(entries), issues };
}

/** The parameters, with none required and no rule between them. References still lead where they did. */
function partial(schema: JsonObject): JsonObject {
  const { $schema, $id, $defs, definitions } = schema;
  const properties = parametersOf(schema).map(({ name, shape }): [string, Json] => [
    name,
    { allOf: [true, ...shape.schemas] },
  ]);
  const kept = Object.entries({ $schema, $id, $defs, definitions }).filter(
    ([, value]) => value !== undefined,
  );
  return {
    ...(Object.fromEntries(kept) as JsonObject),
    type: 'object',
    properties: Object.fromEntries(properties),
  };
}

function prepare(skill: Pick<Skill, 'inputSchema'>, value: JsonObject): JsonObject | Issue[] {
  try {
    return prepareInput(skill, { source: 'text', text: stringifyJson(value) }).input;
  } catch (error) {
    if (error instanceof Failure && error.body.issues) return error.body.issues;
    throw error;
  }
}
