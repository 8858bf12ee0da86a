import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { normalizeSchema } from '../schema/normalize.ts';
import { headOf } from '../schema/values.ts';
import { approvalField } from './approval.ts';
import type { Value } from './document.ts';
import {
  choice,
  described,
  duration,
  flag,
  integer,
  list,
  mapping,
  matching,
  raw,
  size,
  text,
  words,
  type Field,
  type Fields,
  type FieldValues,
} from './fields.ts';
import { ID_PATTERN, toVersion } from './identity.ts';
import { SKILL_LIMITS } from './limits.ts';
import { DEFAULT_RETRY, READ_METHODS, type HostGrant, type Permissions } from './skill.ts';

/** The parsed keys of `skill.yaml` that all kinds share. */
export type Manifest = FieldValues<typeof COMMON_FIELDS>;

/** Parses `skill.yaml`: the common keys, and those that the given kinds add. */
export function manifestField(kinds: readonly { fields?: Fields }[]): Field<Manifest> {
  if (!manifestFields.has(kinds)) {
    const kindFields = Object.fromEntries(kinds.flatMap(({ fields = {} }) => Object.entries(fields)));
    manifestFields.set(kinds, mapping({ ...COMMON_FIELDS, ...kindFields }));
  }
  return manifestFields.get(kinds)!;
}

const manifestFields = new WeakMap<object, Field<Manifest>>();

/** The JSON Schema of `skill.yaml`, for editors. */
export function manifestJsonSchema(kinds: readonly { fields?: Fields }[]): JsonObject {
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'skillhost skill.yaml',
    ...manifestField(kinds).schema,
  };
}

export const versionField: Field<string> = {
  schema: text.schema,
  read: (value) => toVersion(value.text) ?? value.mustBe('a version such as 1.2.0'),
};

const attemptsField = integer(0, SKILL_LIMITS.retryAttempts);
const retryOptionsField = mapping({
  attempts: described('The total number of attempts, including the first.', attemptsField),
  backoff: described('The delay before the second attempt.', duration(0, SKILL_LIMITS.timeoutMs)),
});

const retryField: Field<{ attempts: number; backoffMs: number }> = {
  schema: { anyOf: [retryOptionsField.schema, attemptsField.schema, flag.schema] },
  read: (value) => {
    const { json } = value;
    if (typeof json === 'boolean') return json ? DEFAULT_RETRY : { ...DEFAULT_RETRY, attempts: 1 };
    const options = isJsonObject(json)
      ? retryOptionsField.read(value)
      : { attempts: attemptsField.read(value) };
    return {
      attempts: Math.max(1, options?.attempts ?? DEFAULT_RETRY.attempts),
      backoffMs: options?.backoff ?? DEFAULT_RETRY.backoffMs,
    };
  },
};

export const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const headerValueField = matching(/^[\t -~]*$/, 'one line of ASCII text');

const headersField: Field<Record<string, string>> = {
  schema: { type: 'object', additionalProperties: headerValueField.schema },
  read: (value) => {
    if (!isJsonObject(value.json)) return value.mustBe('a mapping of header names to values');
    const headers = new Map<string, string>();
    for (const name of value.keys) {
      const at = value.at(name);
      if (!HEADER_NAME.test(name)) at.report('error', `"${headOf(name, 80)}" is not a valid header name`);
      else if (headers.has(name.toLowerCase())) at.report('error', `the header ${name} is listed twice`);
      else headers.set(name.toLowerCase(), headerValueField.read(at) ?? '');
    }
    return Object.fromEntries(headers);
  },
};

const queryField: Field<Record<string, string>> = {
  schema: headersField.schema,
  read: (value) =>
    isJsonObject(value.json)
      ? Object.fromEntries(value.keys.map((name) => [name, headerValueField.read(value.at(name)) ?? '']))
      : value.mustBe('a mapping of parameter names to values'),
};

export const methodField = choice('GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS');
const hostField = matching(/^\S+$/, 'a host, such as api.example.com or 127.0.0.1:9000');
const hostWithMethodsField = mapping({
  host: hostField,
  methods: list(methodField),
  headers: described(
    'Headers that the server adds to requests for this host. Code never sees them.',
    headersField,
  ),
  query: described('Query parameters that the server adds in the same way.', queryField),
});

const hostGrantField: Field<HostGrant> = {
  schema: { anyOf: [hostField.schema, { ...hostWithMethodsField.schema, required: ['host'] }] },
  read: (value) => {
    const grant = isJsonObject(value.json)
      ? hostWithMethodsField.read(value)
      : { host: hostField.read(value) };
    if (isJsonObject(value.json) && value.at('host').isAbsent) value.at('host').mustBe('a host');
    return grant?.host ? { ...grant, host: grant.host, methods: grant.methods ?? READ_METHODS } : undefined;
  },
};

const networkField: Field<Permissions['network']> = {
  schema: { anyOf: [flag.schema, list(hostGrantField).schema] },
  read: (value) =>
    /^(?:true|false|yes|no|on|off)$/i.test(value.text ?? '')
      ? flag.read(value) || []
      : list(hostGrantField).read(value),
};

const pathsField = list(matching(/\S/, 'a path'));
const grantsField = mapping({
  read: described('Paths that the skill may read.', pathsField),
  write: described('Paths that the skill may write.', pathsField),
  network: described(
    'Hosts that the skill may fetch (GET and HEAD unless methods are listed), or true for raw sockets.',
    networkField,
  ),
  model: described('Whether the handler may use ctx.model.', flag),
  browser: described('Whether the skill may start Chromium.', flag),
  env: described(
    'Environment variables that the skill may read.',
    list(matching(/^\w+$/, 'a variable name')),
  ),
  skills: described('Skills that the handler may call.', list(matching(/\S/, 'a skill id'))),
  secrets: described(
    'Per-call secrets that the handler may read as ctx.secrets.',
    list(matching(/^[\w-]+$/, 'a secret name')),
  ),
});

export const NO_PERMISSIONS: Permissions = {
  read: [],
  write: [],
  network: [],
  model: false,
  browser: false,
  env: [],
  skills: [],
  secrets: [],
};

export const permissionsField: Field<Permissions> = {
  schema: grantsField.schema,
  read: (value) => {
    const {
      read = [],
      write = [],
      network = [],
      model = false,
      browser = false,
      env = [],
      skills = [],
      secrets = [],
    } = grantsField.read(value) ?? {};
    return { read, write, network, model, browser, env, skills, secrets };
  },
};

const jsonSchemaField = raw({ type: 'object' });
const exampleField = raw({
  anyOf: [
    { type: 'object', properties: { input: {}, thought: text.schema, output: {} } },
    { type: 'string' },
  ],
});

const COMMON_FIELDS = {
  id: described(
    'The id that callers use. Defaults to name if that is a valid id, otherwise to the folder name.',
    matching(ID_PATTERN, '1 to 64 letters, digits, _ or -'),
  ),
  name: described('A display name, in any language.', text),
  version: described('A semantic version. 1.10 means 1.10.0. Defaults to 0.0.0.', versionField),
  description: described('Tells a model when to use the skill and when not to.', text),
  input_schema: described('JSON Schema for the arguments.', jsonSchemaField),
  parameters: described('An alias of input_schema.', jsonSchemaField),
  output_schema: described('JSON Schema for the result.', jsonSchemaField),
  examples: described('Example calls, shown to models.', raw(list(exampleField).schema)),
  parameter_examples: described('Sample values for each argument.', raw({ type: 'object' })),
  tags: described('Labels to filter by.', words),
  routing_keywords: described('Words in a request that make this skill a better match.', words),
  negative_keywords: described('Words in a request that exclude this skill.', words),
  example_requests: described('Requests that should be routed to this skill.', list(text)),
  timeout: described(
    'The time limit of a call. A number without a unit is seconds.',
    duration(1, SKILL_LIMITS.timeoutMs),
  ),
  mode: described('async runs every call as a job.', choice('sync', 'async')),
  allow_parallel: described('false runs one call at a time.', flag),
  concurrency: described('How many calls one worker runs at a time.', integer(1, SKILL_LIMITS.concurrency)),
  isolation: described(
    'A worker serves one caller (warm), any caller (shared), or one call (fresh).',
    choice('warm', 'shared', 'fresh'),
  ),
  memory: described(
    'The memory limit of a worker. A number without a unit is MB.',
    size(SKILL_LIMITS.minMemoryBytes),
  ),
  idempotent: described('Whether it is safe to run the same call twice.', flag),
  read_only: described('true declares that the skill changes nothing, despite its grants.', flag),
  retry: described('The retry policy for retryable errors and network errors.', retryField),
  approval: described('Makes a call wait until a person approves it.', approvalField),
  internal: described('true means that only other skills can see and call this skill.', flag),
  record: described('false keeps inputs and outputs out of the database and the log.', flag),
  include: described(
    'Folders from the same skills root, such as ../_shared, that are copied into the skill under their own names.',
    raw(list(text).schema),
  ),
  dependencies: described('Packages that the skill imports.', list(matching(/\S/, 'a package name'))),
  permissions: described(
    'What the skill may access besides its own folder and its request folder.',
    permissionsField,
  ),
  author: described('Informational only.', raw({})),
  license: described('Informational only.', raw({})),
  metadata: described('Arbitrary data, which skillhost ignores.', raw({})),
  $schema: raw({ type: 'string' }),
};

export function readInputSchema({ input_schema, parameters }: Manifest): JsonObject | undefined {
  if (input_schema && parameters)
    parameters.report('error', 'parameters is an alias of input_schema; use only one of them');
  const value = input_schema ?? parameters;
  if (!value) return undefined;
  if (!isJsonObject(value.json))
    return value.mustBe('a JSON Schema, such as {type: object, properties: {…}}');
  const schema = readSchema(value);
  if (![schema.type ?? 'object'].flat().includes('object'))
    value.at('type').mustBe('object, because arguments are named');
  return { type: 'object', ...schema };
}

export function readSchema(value: Value): JsonObject {
  const { schema, findings } = normalizeSchema(readSchemaJson(value));
  for (const { path, severity, message } of findings) value.at(...path).report(severity, message);
  return schema;
}

/** Converts a manifest value to JSON. Where `schema` expects a string, a number keeps its source text: `1.10`, `007`. */
export function readAsSchemaType(value: Value, schema: Json | undefined): Json {
  const { json = null } = value;
  if (!isJsonObject(schema)) return json;
  if (Array.isArray(json)) return value.items.map((item) => readAsSchemaType(item, schema.items));
  if (isJsonObject(json)) {
    const properties = isJsonObject(schema.properties) ? schema.properties : {};
    return Object.fromEntries(
      value.keys.map((key) => [key, readAsSchemaType(value.at(key), properties[key])]),
    );
  }
  const types = [schema.type].flat();
  const expectsString = types.includes('string') && !types.includes('number') && !types.includes('integer');
  return expectsString && (typeof json === 'number' || typeof json === 'bigint')
    ? (value.text ?? json)
    : json;
}

const LITERAL_KEYWORDS = ['default', 'const', 'example'];
const LIST_KEYWORDS = ['enum', 'examples'];

/** Applies `readAsSchemaType` to the literals inside a schema, as in `{type: string, enum: [1.0, 1.10]}`. */
function readSchemaJson(value: Value): Json {
  const { json = null } = value;
  if (!containsNumber(json)) return json;
  if (Array.isArray(json)) return value.items.map(readSchemaJson);
  if (!isJsonObject(json)) return json;
  return Object.fromEntries(value.keys.map((key) => [key, readKeyword(value.at(key), key, json)]));
}

function readKeyword(value: Value, key: string, schema: JsonObject): Json {
  if (typeof value.json !== 'object' && !LITERAL_KEYWORDS.includes(key)) return value.json ?? null;
  const hasType = typeof schema.type === 'string' || Array.isArray(schema.type);
  if (hasType && LITERAL_KEYWORDS.includes(key)) return readAsSchemaType(value, schema);
  return hasType && LIST_KEYWORDS.includes(key)
    ? readAsSchemaType(value, { items: schema })
    : readSchemaJson(value);
}

function containsNumber(json: Json): boolean {
  if (typeof json === 'object') return json !== null && Object.values(json).some(containsNumber);
  return typeof json === 'number' || typeof json === 'bigint';
}
