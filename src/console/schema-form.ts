import { isJsonObject, type Json, type JsonObject, stringifyJson, tryParseJson } from '../core/json.ts';

/** One top-level property of an input schema. Its control holds text, and empty text means "leave it out". */
export interface FormField {
  name: string;
  /** `text` is the value itself. `number`, `choice` and `json` hold the value's JSON. */
  control: 'text' | 'number' | 'choice' | 'json';
  type: string;
  required: boolean;
  description?: string;
  placeholder?: string;
  choices?: Json[];
}

export function fieldsOf(schema: JsonObject): FormField[] {
  const { properties, required } = resolve(schema, schema);
  return Object.entries(isJsonObject(properties) ? properties : {}).map(([name, declared]) => {
    const property = resolve(declared, schema);
    const type = [property.type ?? 'JSON']
      .flat()
      .filter((each) => typeof each === 'string')
      .join(' or ');
    const choices = Array.isArray(property.enum)
      ? property.enum
      : type === 'boolean'
        ? [true, false]
        : undefined;
    const scalar = type === 'string' ? 'text' : /^(number|integer)$/.test(type) ? 'number' : 'json';
    const control = choices ? 'choice' : scalar;
    return {
      name,
      control,
      type: choices && type === 'JSON' ? 'choice' : type,
      choices,
      required: Array.isArray(required) && required.includes(name),
      description: typeof property.description === 'string' ? property.description : undefined,
      placeholder: property.default === undefined ? undefined : `Default: ${stringifyJson(property.default)}`,
    };
  });
}

/** Follows one reference within the schema. */
function resolve(schema: Json, root: JsonObject): JsonObject {
  if (!isJsonObject(schema)) return {};
  const steps =
    typeof schema.$ref === 'string' && schema.$ref.startsWith('#/')
      ? schema.$ref.split('/').slice(1)
      : undefined;
  const target = steps?.reduce<Json | undefined>(
    (value, step) => (isJsonObject(value) ? value[step] : undefined),
    root,
  );
  return isJsonObject(target) ? { ...target, ...schema } : schema;
}

/** Returns each field's text, or undefined if the form could not hold this input unchanged. */
export function toTexts(fields: FormField[], input: string): string[] | undefined {
  const value = tryParseJson(input);
  if (!isJsonObject(value)) return undefined;
  const remaining = new Map(Object.entries(value));
  const texts = fields.map(({ name, control, choices }) => {
    const item = remaining.get(name);
    if (item === undefined) return '';
    const text = control === 'text' ? item : stringifyJson(item, control === 'json' ? 2 : undefined);
    // A text box turns CR LF into LF.
    if (typeof text !== 'string' || text === '' || text.includes('\r')) return '';
    if (choices && !choices.some((choice) => stringifyJson(choice) === text)) return '';
    remaining.delete(name);
    return text;
  });
  return remaining.size === 0 ? texts : undefined;
}

/** Joins the texts as they were typed, so that no number passes through a double. */
export function toInput(fields: FormField[], texts: string[]): string {
  const members = fields.flatMap(({ name, control }, index) => {
    const text = texts[index] ?? '';
    if ((control === 'text' ? text : text.trim()) === '') return [];
    // Text that is not JSON goes as a string, which the service repairs or explains.
    const json = control === 'text' || tryParseJson(text) === undefined ? stringifyJson(text) : text.trim();
    return `  ${stringifyJson(name)}: ${json.replaceAll('\n', '\n  ')}`;
  });
  return members.length > 0 ? `{\n${members.join(',\n')}\n}` : '{}';
}
