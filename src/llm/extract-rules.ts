import type { Json, JsonObject } from '../core/json.ts';
import { compileSchema, TIMED_OUT } from '../schema/compiled-schema.ts';
import { requiredNames, Shape } from '../schema/shape.ts';
import { UserText } from './grounding.ts';

const QUOTED = /^\s*(?:"([^"]*)"|'([^']*)'|“([^”]*)”|「([^」]*)」)/;
/** A name that labels more values than this is not an answer, but part of some pasted data. */
const MAX_LABELS = 20;
/** An id, an address, a date or a number, without the punctuation that follows it. */
const TOKEN = /[-+]?[A-Za-z0-9](?:[\w@.:/+#%&=?~-]*[\w/])?/g;
const NEGATION = /\b(?:no|not|never|without|except|instead)\b|n['’]t\b|[不没别非]/i;
/** An id is unwanted after "not order", and still wanted in "order 17 has not come". */
const NEGATED_ID =
  /(?:(?:\b(?:not|except|instead of)|n['’]t) +(?:\w+ +)?|(?:不是|不要|除了).{0,4})[\w#-]{0,20}\d/i;

/** Extracts unambiguous values without a model: a labelled value, or the only word that matches a parameter's format. */
export function findByRules(parameters: Parameter[], text: string): Map<string, Json> {
  const words = new UserText(text);
  const tokens = [...new Set(text.match(TOKEN))];
  const labelled = parameters.map((parameter) => labelledValues(parameter, text));
  const taken = new Set<Json>(labelled.flat());
  // "Not express" names a value that is not wanted, and no rule can tell which.
  const byForm = (parameter: Parameter): Json[] =>
    (textKeyword(parameter, 'pattern') ? NEGATED_ID : NEGATION).test(text)
      ? []
      : valuesOfForm(parameter, tokens, words);
  const candidates = parameters.map((parameter, at) =>
    labelled[at]?.length ? labelled[at] : byForm(parameter).filter((value) => !taken.has(value)),
  );
  const values = new Map<string, Json>();
  for (const [at, { name }] of parameters.entries()) {
    const [value, second] = candidates[at] ?? [];
    if (value === undefined || second !== undefined) continue;
    const contested = !taken.has(value) && candidates.filter((others) => others.includes(value)).length > 1;
    if (!contested) values.set(name, value);
  }
  return values;
}

/** After `name:` or `name=`, a quotation or all up to the end of the clause. */
function labelledValues(parameter: Parameter, text: string): string[] {
  const labels = [parameter.name, textKeyword(parameter, 'title')]
    .flatMap((label) => label?.match(/[\p{L}\p{N}]+/gu)?.join('[ _-]?') ?? [])
    .join('|');
  if (!labels) return [];
  const values = new Set<string>();
  let count = 0;
  for (const { index, 0: label } of text.matchAll(new RegExp(`(?<![\\w-])(?:${labels}) ?[:=：]`, 'giu'))) {
    // Each label may be followed by a search through all the remaining text.
    if (++count > MAX_LABELS) return [];
    const rest = text.slice(index + label.length);
    const quoted = QUOTED.exec(rest)?.slice(1).join('');
    values.add(quoted ?? (rest.split(/[,;.](?=\s|$)|[\n，；。]|\s[\w-]+=/, 1)[0] as string).trim());
    // Two are as ambiguous as more.
    if (values.size > 1) break;
  }
  return [...values].filter((value) => value !== '');
}

function valuesOfForm(parameter: Parameter, tokens: string[], words: UserText): Json[] {
  const { shape } = parameter;
  const choices = shape.keyword('enum');
  if (Array.isArray(choices))
    return choices.filter((choice) => typeof choice === 'string' && words.hasText(choice));
  if (!textKeyword(parameter, 'pattern') && !textKeyword(parameter, 'format')) return [];
  const checker = compileSchema(shape.root);
  // A token of plain letters is most likely just a word, whatever pattern it fits.
  const fitting = checker.runCheck(tokens, () =>
    tokens.filter((token) => /[^A-Za-z]/.test(token) && checker.matches(shape.schemas, token)),
  );
  return fitting === TIMED_OUT ? [] : fitting;
}

export interface Parameter {
  name: string;
  shape: Shape;
  required: boolean;
}

export function parametersOf(schema: JsonObject): Parameter[] {
  const required = requiredNames(schema);
  const declared = new Shape(schema).branches.flatMap((branch) => [...branch.properties]);
  const undeclared = required.filter((name) => !declared.some(([other]) => other === name));
  const shapes = new Map([
    ...declared,
    ...undeclared.map((name) => [name, new Shape(schema, [true])] as const),
  ]);
  return [...shapes].map(([name, shape]) => ({ name, shape, required: required.includes(name) }));
}

export function textKeyword({ shape }: Parameter, keyword: string): string | undefined {
  const value = shape.keyword(keyword);
  return typeof value === 'string' ? value : undefined;
}

/** Japanese also uses Chinese characters. */
export function isChinese(text: string): boolean {
  return /\p{sc=Han}/u.test(text) && !/[\p{sc=Hiragana}\p{sc=Katakana}]/u.test(text);
}
