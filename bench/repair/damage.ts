import { isJsonObject, type Json, type JsonObject, stringifyJson } from '../../src/core/json.ts';
import { objectOf } from '../../src/schema/keywords.ts';

export interface ValidCall {
  input_schema: JsonObject;
  input: JsonObject;
}

/** Returns malformed versions of a call's argument text, such as a model might send. */
export type Damage = (call: ValidCall) => string[];

/** Mistakes that leave exactly one possible meaning. */
export const REPAIRABLE: Record<string, Damage> = {
  'code fence': ({ input }) => [
    `\`\`\`json\n${stringifyJson(input, 2)}\n\`\`\``,
    `\`\`\`${stringifyJson(input)}\`\`\``,
  ],
  'single quotes': ({ input }) => [write(input, { key: singleQuoted, text: singleQuoted })],
  'keys without quotes': ({ input }) => [
    write(input, { key: (key) => (/^\w+$/.test(key) ? key : JSON.stringify(key)) }),
  ],
  'words without quotes': ({ input }) => [
    write(input, { text: (text) => (isWord(text) ? text : JSON.stringify(text)) }),
  ],
  'trailing commas': ({ input }) => [write(input, { beforeClose: ',' })],
  'Python literal': ({ input }) => [write(input, { key: singleQuoted, text: singleQuoted, python: true })],
  'encoded twice': ({ input }) => [JSON.stringify(stringifyJson(input))],
  'number or boolean as text': eachArgument((value, { type }) =>
    ['integer', 'number', 'boolean'].includes(type as string)
      ? stringifyJson(stringifyJson(value))
      : undefined,
  ),
  'text as a number': eachArgument((value, { type }) =>
    type === 'string' && /^(?:0|[1-9]\d*)(?:\.\d+)?$/.test(value as string) ? (value as string) : undefined,
  ),
  'array or object as text': eachArgument((value, { type }) =>
    type === 'array' || type === 'object' ? stringifyJson(stringifyJson(value)) : undefined,
  ),
  'one item for an array': eachArgument((value, { type }) =>
    type === 'array' && Array.isArray(value) && value.length === 1 && !Array.isArray(value[0])
      ? stringifyJson(value[0])
      : undefined,
  ),
  'enum in the wrong case': eachArgument((value, schema) => {
    if (!schema.enum || typeof value !== 'string') return undefined;
    return stringifyJson(value === value.toUpperCase() ? value.toLowerCase() : value.toUpperCase());
  }),
  'null for an optional argument': ({ input, input_schema }) => {
    const absent = Object.entries(objectOf(input_schema.properties)).filter(
      ([name, schema]) => !(name in input) && objectOf(schema).type,
    );
    return absent.map(([name]) => stringifyJson({ ...input, [name]: null }));
  },
  'empty text for an optional number': ({ input, input_schema }) =>
    Object.entries(objectOf(input_schema.properties))
      .filter(([name, schema]) => !(name in input) && isNumber(objectOf(schema)))
      .map(([name]) => stringifyJson({ ...input, [name]: '' })),
  'one quote of a key missing': ({ input }) => {
    const [first = ''] = Object.keys(input);
    if (!/^\w+$/.test(first)) return [];
    return [`"${first}`, `${first}"`].map((key) => stringifyJson(input).replace(`"${first}"`, key));
  },
};

/** Mistakes that make the meaning ambiguous. All must be rejected. */
export const UNREPAIRABLE: Record<string, Damage> = {
  'cut off': (call) => {
    const texts = [stringifyJson(call.input), ...Object.values(REPAIRABLE).flatMap((damage) => damage(call))];
    // For a tool with no parameters, models do send empty text, so it is valid.
    const from = Object.keys(objectOf(call.input_schema.properties)).length > 0 ? 0 : 1;
    return [
      ...new Set(
        texts.flatMap((text) =>
          Array.from({ length: text.length - from }, (_, end) => text.slice(0, from + end)),
        ),
      ),
    ];
  },
  'inner text cut off': eachArgument((value, { type }) =>
    type === 'array' || type === 'object' ? stringifyJson(stringifyJson(value).slice(0, -1)) : undefined,
  ),
  'decimal comma': eachArgument((_value, schema) => (isNumber(schema) ? '"1,5"' : undefined)),
  'empty text for a required number': eachArgument((_value, schema, required) =>
    required && isNumber(schema) ? '""' : undefined,
  ),
  'fraction that a double loses': eachArgument((_value, { type }) =>
    type === 'integer' ? '4503599627370497.5' : undefined,
  ),
  'null for a required number': eachArgument((_value, schema, required) =>
    required && isNumber(schema) ? 'null' : undefined,
  ),
  'fraction for an integer': eachArgument((_value, { type }) => (type === 'integer' ? '2.5' : undefined)),
  'object for a string': eachArgument((value, { type }) =>
    type === 'string' ? stringifyJson({ value }) : undefined,
  ),
  'items joined by commas': eachArgument((value, { type }) =>
    type === 'array' && Array.isArray(value) && value.length > 1
      ? stringifyJson(value.join(', '))
      : undefined,
  ),
  'two values for a key': ({ input }) =>
    Object.keys(input).map((name) => `{${JSON.stringify(name)}:"other",${stringifyJson(input).slice(1)}`),
  'unknown argument': ({ input, input_schema }) =>
    Object.keys(objectOf(input_schema.properties)).length > 0
      ? [stringifyJson({ ...input, not_a_parameter: 1 })]
      : [],
};

function eachArgument(
  rewrite: (value: Json, schema: JsonObject, required: boolean) => string | undefined,
): Damage {
  return ({ input, input_schema: { properties, required } }) =>
    Object.entries(input).flatMap(([name, value]) => {
      const text = rewrite(
        value,
        objectOf(objectOf(properties)[name]),
        Array.isArray(required) && required.includes(name),
      );
      if (text === undefined || text === stringifyJson(value)) return [];
      const members = Object.entries(input).map(
        ([key, other]) => `${JSON.stringify(key)}:${key === name ? text : stringifyJson(other)}`,
      );
      return [`{${members.join()}}`];
    });
}

interface Style {
  key?: (key: string) => string;
  text?: (text: string) => string;
  beforeClose?: string;
  python?: boolean;
}

function write(value: Json, style: Style): string {
  const { key = JSON.stringify, text = JSON.stringify, beforeClose = '', python } = style;
  const list = (members: string[]): string => members.join(', ') + (members.length > 0 ? beforeClose : '');
  if (Array.isArray(value)) return `[${list(value.map((item) => write(item, style)))}]`;
  if (isJsonObject(value))
    return `{${list(Object.entries(value).map(([name, member]) => `${key(name)}: ${write(member, style)}`))}}`;
  if (typeof value === 'string') return text(value);
  if (python && (value === null || typeof value === 'boolean'))
    return value === null ? 'None' : value ? 'True' : 'False';
  return stringifyJson(value);
}

function singleQuoted(text: string): string {
  return `'${JSON.stringify(text)
    .slice(1, -1)
    .replace(/\\.|'/g, (match) => (match === '\\"' ? '"' : match === "'" ? "\\'" : match))}'`;
}

function isWord(text: string): boolean {
  return (
    /^[A-Za-z]\w*(?: \w+)*$/.test(text) &&
    !/^(?:true|false|null|none|nan|inf|infinity|nil|undefined)$/i.test(text)
  );
}

function isNumber({ type }: JsonObject): boolean {
  return type === 'integer' || type === 'number';
}
