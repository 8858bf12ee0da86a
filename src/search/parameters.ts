import { isJsonObject, type JsonObject } from '../core/json.ts';
import { type Term, tokenize } from './tokenizer.ts';

const PLACE_PREFIX = String.raw`\b(?:in|at|from|to|near) `;

/**
 * The kinds of value that can be recognized without a model. `value` finds one in a request, and `parameter` is
 * tested against a parameter's name and then its type. A value also matches a skill's `implies` words.
 */
const VALUE_KINDS = [
  {
    parameter: /\bdate(?:time)?\b/,
    value:
      /\d{4}[-/.]\d\d?[-/.]\d|\d\/\d\d?\/\d|\d(?:st|nd|rd|th)\b|\d月|[今明昨]天|\b(?:january|february|march|april|may \d+|june|july|august|(?:septem|octo|novem|decem)ber|tomorrow|(?:to|yester|mon|tues|wednes|thurs|fri|satur|sun)day)\b/i,
    implies: 'date',
  },
  { parameter: /\btime$/, value: /\d:\d\d|\d ?[ap]m\b/i, implies: 'time' },
  {
    parameter: /\b(?:location|city|address|origin|destination|where)\b/,
    value: new RegExp(String.raw`${PLACE_PREFIX}\p{Lu}`, 'u'),
    implies: 'location city',
  },
  {
    parameter: /\b(?:name|title)$/,
    // A quotation, or capitalized words inside a sentence that are not a place.
    value: new RegExp(String.raw`(?:^|\s)['"]\S|[“「《]|\b\p{Ll}+ (?<!${PLACE_PREFIX})\p{Lu}\p{L}`, 'u'),
    implies: '',
  },
  {
    parameter: /\b(?:id|number|integer)$/,
    value: /\d|\b(?:one|two|three|four|five|six|seven|eight|nine|ten)\b/i,
    implies: '',
  },
] as const;

export type ValueKind = (typeof VALUE_KINDS)[number];

export function valuesIn(request: string): ValueKind[] {
  return VALUE_KINDS.filter(({ value }) => value.test(request));
}

/** A request probably gives this parameter if it has a value of the `kind`, or one of the `hints`. */
export interface RequiredParameter {
  readonly name: string;
  readonly kind: ValueKind | undefined;
  readonly hints: readonly Term[];
  /** How much its absence counts against the skill. */
  readonly weight: number;
}

export function requiredParameters({ required, properties }: JsonObject): RequiredParameter[] {
  if (!Array.isArray(required) || !isJsonObject(properties)) return [];
  return required
    .filter((name) => typeof name === 'string')
    .map((name) => describe(name, isJsonObject(properties[name]) ? properties[name] : {}));
}

function describe(name: string, { type, enum: choices, description }: JsonObject): RequiredParameter {
  const kindOf = (text: string): ValueKind | undefined =>
    VALUE_KINDS.find(({ parameter }) => parameter.test(text));
  const spacedName = name.replace(/[_-]|(?<=[a-z])(?=[A-Z])/g, ' ').toLowerCase();
  const kind = choices ? undefined : (kindOf(spacedName) ?? kindOf(typeof type === 'string' ? type : ''));
  const hints = [
    // To say "movie" is not to give a `movie_name`.
    ...tokenize(name).slice(kind ? -1 : 0),
    ...tokenize(
      [choices]
        .flat()
        .filter((choice) => typeof choice === 'string')
        .join(' '),
    ),
    // Parameter names are usually English, so a Chinese query can match only the description.
    ...tokenize(typeof description === 'string' ? description : '').filter((word) => word.kind === 'pair'),
  ];
  // People state dates, times and places unprompted. Other values go unnoticed, or wait until they are asked for.
  const weight = kind?.implies ? 1 : kind ? 0.7 : 0.35;
  return {
    name,
    kind,
    weight,
    hints: hints.filter((word) => word.kind !== 'character').map(({ term }) => term),
  };
}
