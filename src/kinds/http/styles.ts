/** OpenAPI's parameter styles, which say how a list or an object is written in each part of a request. */
import { isJsonObject, type Json, stringifyJson, textOf } from '../../core/json.ts';

/** The styles of each place. The first is the default. `json` writes the value as JSON text. */
export const STYLES = {
  path: ['simple', 'label', 'matrix', 'json'],
  query: ['form', 'spaceDelimited', 'pipeDelimited', 'tabDelimited', 'deepObject', 'json'],
  headers: ['simple', 'json'],
  cookies: ['form', 'json'],
  body: ['form', 'spaceDelimited', 'pipeDelimited', 'tabDelimited', 'deepObject', 'json'],
} as const;

export type Place = keyof typeof STYLES;

export interface Style {
  style?: (typeof STYLES)[Place][number];
  /** Each item or member is written as a value of its own. The default is true only for `form`. */
  explode?: boolean;
  /** Leaves the reserved characters unencoded that cannot end the value. */
  allow_reserved?: boolean;
  /** The type of one part of a multipart body. */
  content_type?: string;
}

type Encode = (text: string) => string;

/** Writes a value for a path or a header. */
export function toSegment(name: string, value: Json, { style, explode }: Style, encode: Encode): string {
  if (!style && typeof value !== 'object') return encode(String(value));
  const plain = style === 'json' ? stringifyJson(value) : value;
  const items = itemsOf(plain, encode, explode ? '=' : ',');
  if (style === 'label') return `.${items.join(explode ? '.' : ',')}`;
  if (style !== 'matrix') return items.join(',');
  if (explode && isJsonObject(plain)) return `;${items.join(';')}`;
  return (explode ? items : [items.join(',')])
    .map((item) => `;${encode(name)}${item && `=${item}`}`)
    .join('');
}

const DELIMITERS: Partial<Record<string, string>> = {
  spaceDelimited: ' ',
  pipeDelimited: '|',
  tabDelimited: '\t',
};

/** Writes a value as names and values, for a query, a form or cookies. Null is left out. */
export function toPairs(name: string, value: Json, options: Style, encode: Encode): [string, string][] {
  const { style = 'form', explode = style === 'form', allow_reserved: allowsReserved } = options;
  if (value === null) return [];
  if (style === 'json') return [[encode(name), encode(stringifyJson(value))]];
  if (style === 'deepObject' && typeof value === 'object')
    return Object.entries(value).flatMap(([key, member]) =>
      toPairs(`${name}[${key}]`, member, options, encode),
    );
  if (explode && isJsonObject(value))
    return Object.entries(value).flatMap(([key, member]) =>
      toPairs(key, isJsonObject(member) ? stringifyJson(member) : member, options, encode),
    );
  const encodeValue: Encode = allowsReserved
    ? (text) => encode(text).replace(HARMLESS_RESERVED, decodeURIComponent)
    : encode;
  const items = itemsOf(value, encodeValue, ',');
  if (explode || items.length === 0) return items.map((item) => [encode(name), item]);
  const delimiter = DELIMITERS[style];
  if (!delimiter) return [[encode(name), items.join(',')]];
  return [[encode(name), itemsOf(value, encodeValue, encode(delimiter)).join(encode(delimiter))]];
}

/** `&`, `#`, `;` and `+` stay encoded, or a value could add a parameter or change its meaning. */
const HARMLESS_RESERVED = /%(?:3A|2F|3F|40|24|2C|3D|5B|5D)/g;

/** Encodes everything except RFC 3986's unreserved characters. */
export function percentEncode(text: string): string {
  if (/^[\w.~-]*$/.test(text)) return text;
  // The round trip replaces a lone surrogate, on which `encodeURIComponent` would throw.
  return encodeURIComponent(/\p{Cs}/u.test(text) ? Buffer.from(text).toString() : text).replace(
    /[!'()*]/g,
    (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

/** The encoded items of a list, or members of an object. Anything nested deeper is written as JSON. */
function itemsOf(value: Json, encode: Encode, keySeparator: string): string[] {
  if (!isJsonObject(value))
    return (Array.isArray(value) ? value : [value]).flatMap((item) =>
      item === null ? [] : encode(textOf(item)),
    );
  return Object.entries(value).flatMap(([key, member]) =>
    member === null ? [] : encode(key) + keySeparator + encode(textOf(member)),
  );
}
