import type { Arguments, JsonPath } from '../core/arguments.ts';
import type { Call } from '../core/call.ts';
import type { Failure } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, parseDocument, stringifyJson } from '../core/json.ts';
import { KB } from '../core/units.ts';
import { isCredentialName, isMaskable, lettersOf, maskFailure, maskText } from '../sandbox/secrets.ts';
import { mapSubschemas, memoizeBySchema, objectOf, resolveRef, subschemasOf } from '../schema/keywords.ts';
import { childPointer } from '../schema/values.ts';

export const REDACTED = '[redacted]';

const REDACTION_LIMITS = {
  /** The locations that a stored call lists, and the length of each. */
  paths: 20,
  pathLength: 200,
  /** The credentials of one call that are also masked wherever else they appear. */
  values: 64,
  valueCharacters: 16_384,
  /** A call that masks this many values takes no more from its sub-calls. */
  subCallValues: 256,
  /** The work of masking, in passes over up to 1 KB of text. Past it, the remaining text is removed instead. */
  passes: 50_000,
  /** How deep JSON inside a string is parsed. Deeper text is searched as if it were malformed. */
  nestedTexts: 3,
} as const;

/**
 * Removes the credentials from the values of one call before they are stored. A credential is a member that a
 * schema marks `writeOnly` or `format: password`, one whose name says so, or a copy of either or of a secret.
 * Members are matched by name at any depth, because the arguments of a failed call often have the wrong shape.
 */
export class Redaction {
  /** Where something was removed, as JSON Pointers. */
  readonly paths: string[] = [];
  foundCredential = false;
  readonly #markedNames: readonly ReadonlySet<string>[];
  /** The call's secrets, and the credentials found so far. */
  #values: readonly string[];
  /** Lists of objects repeat their names. */
  readonly #verdicts = new Map<string, boolean>();
  readonly #budget: Record<'values' | 'valueCharacters' | 'passes' | 'nestedTexts', number> = {
    ...REDACTION_LIMITS,
  };
  #passesPerText: number;

  constructor({ maskedValues }: Pick<Call, 'maskedValues'>, schemas: readonly (JsonObject | undefined)[]) {
    this.#values = maskedValues;
    this.#passesPerText = countLines(maskedValues);
    this.#markedNames = schemas.flatMap((schema) => (schema ? [markedNames(schema)] : []));
  }

  get values(): readonly string[] {
    return this.#values;
  }

  /** Finds the credentials in `values`, so that their copies are masked in everything that is redacted later. */
  learn(...values: Json[]): this {
    for (const value of values) this.#visitRoot(value, undefined);
    return this;
  }

  /** Returns a redacted copy. A string is read as JSON text, valid or not, and changes only if it has a credential. */
  redact<Value extends Json>(value: Value, path: string): Value {
    return this.#visitRoot(value, path) as Value;
  }

  /** Redacts a part of a larger value. `keys` leads to it. */
  redactPart(value: Json, keys: JsonPath): Json {
    const isCredential = keys.some((key) => typeof key === 'string' && this.#isCredentialName(key));
    return this.#visit(value, keys.reduce<string>(childPointer, '/data'), isCredential);
  }

  /** Redacts a log line or a stack. It is not listed in `paths`, since the call can be replayed without it. */
  redactText(text: string): string {
    return this.#visitJsonText(text, '');
  }

  /** A file has no names to go by, so only copies are masked. */
  redactFile(content: Buffer, path: string): Buffer {
    return Buffer.from(this.#mask(content.toString('latin1'), path), 'latin1');
  }

  #visitRoot(value: Json, path: string | undefined): Json {
    return typeof value === 'string' ? this.#visitJsonText(value, path) : this.#visit(value, path);
  }

  /** Without a `path`, it only collects credentials. Returns `value` itself if nothing in it changes. */
  #visit(value: Json, path: string | undefined, isCredential = false): Json {
    if (value === null || typeof value === 'boolean' || value === '') return value;
    if (typeof value === 'object') {
      let changed = false;
      const members = Object.entries(value).map(([key, member]): [string, Json] => {
        const isSecret = isCredential || (!Array.isArray(value) && this.#isCredentialName(key));
        const name = path === undefined || Array.isArray(value) ? key : this.#mask(key, path);
        const redacted = this.#visit(member, path && childPointer(path, name), isSecret);
        changed ||= redacted !== member || name !== key;
        return [name, redacted];
      });
      if (!changed) return value;
      return Array.isArray(value) ? members.map(([, member]) => member) : Object.fromEntries(members);
    }
    if (isCredential) {
      this.#remember(String(value));
      return this.#changed(path) ? REDACTED : value;
    }
    if (typeof value !== 'string') return value;
    // Models often send a nested object as a string.
    return /^\s*[{[]/.test(value) ? this.#visitJsonText(value, path) : this.#mask(value, path);
  }

  #visitJsonText(text: string, path: string | undefined): string {
    const value = this.#budget.nestedTexts > 0 ? parseStrictly(text) : undefined;
    if (value !== undefined) {
      this.#budget.nestedTexts--;
      const redacted = this.#visit(value, path);
      this.#budget.nestedTexts++;
      return redacted === value ? text : stringifyJson(redacted);
    }
    // In malformed text the end of a value is uncertain, so everything after the first credential's name goes.
    let end: number | undefined;
    for (const { 0: label, 1: name = '', index } of text.matchAll(MEMBER_NAME)) {
      if (!this.#isCredentialName(name)) continue;
      const start = index + label.length;
      end ??= start;
      const [, quoted, bare] =
        MEMBER_VALUE.exec(text.slice(start, start + this.#budget.valueCharacters)) ?? [];
      this.#remember(quoted ?? bare ?? '');
    }
    return end !== undefined && this.#changed(path)
      ? this.#mask(text.slice(0, end), path) + REDACTED
      : this.#mask(text, path);
  }

  #mask(text: string, path: string | undefined): string {
    if (path === undefined) return text;
    this.#budget.passes -= this.#passesPerText * Math.ceil(text.length / KB);
    const masked = this.#budget.passes < 0 ? REDACTED : maskText(text, this.#values);
    if (masked !== text) this.#changed(path);
    return masked;
  }

  /** Records a location. Returns false while only collecting. */
  #changed(path: string | undefined): boolean {
    const listed = path?.slice(0, REDACTION_LIMITS.pathLength);
    if (listed && this.paths.length < REDACTION_LIMITS.paths && !this.paths.includes(listed))
      this.paths.push(listed);
    return path !== undefined;
  }

  #remember(value: string): void {
    this.foundCredential = true;
    const fits = this.#budget.values > 0 && value.length <= this.#budget.valueCharacters;
    if (!value || !fits || this.#values.includes(value)) return;
    this.#budget.values--;
    this.#budget.valueCharacters -= value.length;
    this.#passesPerText += countLines([value]);
    // Code often takes the token out of `Bearer TOKEN`. A value too short to mask alone is masked where it is quoted.
    const token = /^(?:Bearer|Basic) +(\S+)$/i.exec(value)?.slice(1) ?? [];
    this.#values = [...this.#values, value, ...token, ...(isMaskable(value) ? [] : [`"${value}"`])];
  }

  #isCredentialName(name: string): boolean {
    let verdict = this.#verdicts.get(name);
    if (verdict === undefined) {
      verdict = this.#markedNames.some((names) => names.has(lettersOf(name))) || isCredentialName(name);
      this.#verdicts.set(name, verdict);
    }
    return verdict;
  }
}

/** Masks a call's secrets and credentials in its error, which is logged and stored as well as returned. */
export function redactFailure(
  { call, arguments: received }: { call: Call; arguments: Arguments },
  skill: { inputSchema: JsonObject } | undefined,
  failure: Failure,
): Failure {
  const input = received.source === 'text' ? received.text : received.value;
  return maskFailure(failure, new Redaction(call, [skill?.inputSchema]).learn(input, call.context).values);
}

/** The values that the call masks, and the credentials in its input and context. */
export function credentialsOf(call: Call, { skill, input }: Partial<RunningCall> = {}): readonly string[] {
  return new Redaction(call, [skill?.inputSchema]).learn(input ?? {}, call.context).values;
}

/** A sub-skill's schema may show that a value is a credential, which the calls above it have under another name. */
export function maskInAncestors({ parent }: Call, { inputSchema }: RunningCall['skill'], input: Json): void {
  const { values } = new Redaction({ maskedValues: [] }, [inputSchema]).learn(input);
  for (let call = parent; call && values.length > 0; call = call.parent)
    if (call.maskedValues.length < REDACTION_LIMITS.subCallValues) call.mask(values);
}

/** Whether JSON text has a member that is named like a credential, and is text, a list or an object. */
export function namesCredential(json: string): boolean {
  const names = new Set<string>();
  for (const [, name = ''] of json.matchAll(/"([^"\\]{1,64})":(?=["[{])/g)) names.add(name);
  return [...names].some(isCredentialName);
}

export function hasCredentials({
  skill,
  input,
  context,
  secrets,
}: Omit<RunningCall, 'call'> & Partial<Pick<Call, 'secrets'>> & { context: JsonObject }): boolean {
  return (
    !!secrets ||
    new Redaction({ maskedValues: [] }, [skill.inputSchema]).learn(input, context).foundCredential
  );
}

export interface RunningCall {
  call: Call;
  skill: { inputSchema: JsonObject; outputSchema?: JsonObject };
  input: JsonObject;
}

const MEMBER_NAME = /(?<![\p{L}\d_-])([\p{L}\d_-]{1,64})\\*["'”’]?\s{0,8}[:：=]\s{0,8}/gu;
const MEMBER_VALUE = /^\\*(?:["'“‘]([^"'”’]*)|([^\s,}\]]*))/;

/** Each line of a secret is masked separately. */
function countLines(values: readonly string[]): number {
  return values.flatMap((value) => value.split('\n')).length;
}

function parseStrictly(text: string): Json | undefined {
  try {
    const { value, repeatsKey } = parseDocument(text);
    return repeatsKey ? undefined : value;
  } catch {
    return undefined;
  }
}

/** The names of the properties, at any depth, that the schema marks as credentials. */
const markedNames = memoizeBySchema((root): ReadonlySet<string> => {
  const properties = [...subschemasOf(root).keys()].flatMap((schema) =>
    Object.entries(objectOf(schema.properties)),
  );
  const marked = properties.filter(([, schema]) => isMarked(root, schema, new Set()));
  return new Set(marked.map(([name]) => lettersOf(name)));
});

/** A mark on the items of a list, on one alternative or behind a `$ref` counts too. */
function isMarked(root: JsonObject, schema: Json | undefined, seen: Set<Json>): boolean {
  if (!isJsonObject(schema) || seen.has(schema)) return false;
  seen.add(schema);
  let marked =
    schema.writeOnly === true ||
    schema.format === 'password' ||
    (typeof schema.$ref === 'string' && isMarked(root, resolveRef(root, schema.$ref), seen));
  mapSubschemas(schema, (subschema, [keyword]) => {
    const describesValue = !['properties', '$defs', 'definitions', 'not'].includes(String(keyword));
    return (marked ||= describesValue && isMarked(root, subschema, seen));
  });
  return marked;
}
