import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { casesIn, isExampleFile } from './cases.ts';
import type { Example, Skill } from './definition.ts';
import type { SkillFiles } from './folder/skill-files.ts';
import { proseOf, text } from './manifest/fields.ts';
import type { Manifest } from './manifest/manifest.ts';
import { respell } from './manifest/spelling.ts';
import type { Value } from './text/value.ts';

type Shape = Pick<Skill, 'inputSchema' | 'outputSchema' | 'implementation'>;

/** The manifest's examples; and, where a model does the work, those of `examples/` that show an answer. */
export function readExamples(manifest: Manifest, skill: Shape, files: SkillFiles): Example[] {
  const declared = (manifest.examples?.items ?? []).flatMap((item) => readExample(item, skill) ?? []);
  if (skill.implementation.kind !== 'model') return declared;
  const cases = [...files.contents.keys()].filter(isExampleFile).flatMap((path) => casesIn(files, path));
  const worked = cases.flatMap(({ input, thought, output }) =>
    input === undefined || output === undefined ? [] : [{ input, thought, output }],
  );
  return [...declared, ...worked];
}

export function readParameterExamples(
  { parameter_examples: given }: Manifest,
  inputSchema: JsonObject,
): Record<string, Json[]> {
  if (!given) return {};
  if (!isJsonObject(given.json)) given.mustBe('a mapping of arguments to lists of values');
  const properties = isJsonObject(inputSchema.properties) ? inputSchema.properties : {};
  if (Object.keys(properties).length > 0) given.checkKeys(Object.keys(properties));
  return Object.fromEntries(
    given.keys.map((key) => [key, given.at(key).items.map((item) => respell(item, properties[key]))]),
  );
}

function readExample(item: Value, { inputSchema, outputSchema }: Shape): Example | undefined {
  if (item.isAbsent) return undefined;
  if (!item.keys.includes('input'))
    return proseOf(item) ?? item.report('warning', 'an example with no input is ignored');
  item.checkKeys(['input', 'thought', 'output', 'name', 'description']);
  const [thought, output] = [item.at('thought'), item.at('output')];
  return {
    input: respell(item.at('input'), inputSchema) ?? {},
    ...(!thought.isAbsent && { thought: text.read(thought) }),
    ...(output.json !== undefined && { output: respell(output, outputSchema) }),
  };
}
