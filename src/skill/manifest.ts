import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import { normalizeSchema } from '../schema/normalize.ts';
import type { Value } from './document.ts';
import {
  choice,
  described,
  duration,
  type Field,
  type FieldValue,
  flag,
  integer,
  list,
  mapping,
  matching,
  raw,
  size,
  text,
  words,
} from './fields.ts';
import { ID_PATTERN, toVersion } from './identity.ts';
import { SKILL_LIMITS } from './limits.ts';
import { DEFAULT_RETRY, type HostGrant, type Permissions, READ_METHODS } from './skill.ts';

export const NO_PERMISSIONS: Permissions = {
  read: [],
  write: [],
  network: [],
  model: false,
  env: [],
  skills: [],
};

const host = matching(/^\S+$/, 'a host, such as api.example.com or 127.0.0.1:9000');
const path = matching(/\S/, 'a path');

const hostWithMethods = mapping({
  host,
  methods: list(choice('GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS')),
});

const hostGrant: Field<HostGrant> = {
  schema: { anyOf: [host.schema, { ...hostWithMethods.schema, required: ['host'] }] },
  read: (value) => {
    const grant = isJsonObject(value.json) ? hostWithMethods.read(value) : { host: host.read(value) };
    if (isJsonObject(value.json) && value.at('host').isAbsent) value.at('host').mustBe('a host');
    return grant?.host ? { host: grant.host, methods: grant.methods ?? READ_METHODS } : undefined;
  },
};

const network: Field<Permissions['network']> = {
  schema: { anyOf: [flag.schema, list(hostGrant).schema] },
  read: (value) =>
    /^(?:true|false|yes|no|on|off)$/i.test(value.text ?? '')
      ? flag.read(value) || []
      : list(hostGrant).read(value),
};

const grants = mapping({
  read: described('Paths that it may read.', list(path)),
  write: described('Paths that it may write.', list(path)),
  network: described(
    'Hosts for fetch (GET and HEAD unless methods are named), or true for raw sockets.',
    network,
  ),
  model: described('Whether its code may use ctx.model.', flag),
  env: described('Environment variables that it may see.', list(matching(/^\w+$/, "a variable's name"))),
  skills: described('Skills that its code may call.', list(matching(/\S/, "a skill's id"))),
});

export const permissionsField: Field<Permissions> = {
  schema: grants.schema,
  read: (value) => {
    const {
      read = [],
      write = [],
      network = [],
      model = false,
      env = [],
      skills = [],
    } = grants.read(value) ?? {};
    return { read, write, network, model, env, skills };
  },
};

export const versionField: Field<string> = {
  schema: text.schema,
  read: (value) => toVersion(value.text) ?? value.mustBe('a version such as 1.2.0'),
};

const attempts = integer(0, SKILL_LIMITS.retryAttempts);
const retryOptions = mapping({
  attempts: described('How many tries in all, the first included.', attempts),
  backoff: described('The wait before the second try.', duration(0, SKILL_LIMITS.timeoutMs)),
});

const retry: Field<{ attempts: number; backoffMs: number }> = {
  schema: { anyOf: [retryOptions.schema, attempts.schema, flag.schema] },
  read: (value) => {
    const { json } = value;
    if (typeof json === 'boolean') return json ? DEFAULT_RETRY : { ...DEFAULT_RETRY, attempts: 1 };
    const given = isJsonObject(json) ? retryOptions.read(value) : { attempts: attempts.read(value) };
    return {
      attempts: Math.max(1, given?.attempts ?? DEFAULT_RETRY.attempts),
      backoffMs: given?.backoff ?? DEFAULT_RETRY.backoffMs,
    };
  },
};

const jsonSchema = raw({ type: 'object' });
const example = { type: 'object', properties: { input: {}, thought: text.schema, output: {} } };

/** Every key of `skill.yaml`. */
export const manifestField = mapping({
  id: described(
    'What callers name. Left out, it comes from a name that fits the pattern, or from the folder.',
    matching(ID_PATTERN, '1 to 64 letters, digits, _ or -'),
  ),
  name: described('For people, in any language.', text),
  version: described('A semantic version. 1.10 means 1.10.0; absent, 0.0.0.', versionField),
  description: described('Tells a model which requests the skill is for, and which it is not for.', text),
  input_schema: described('JSON Schema for the arguments.', jsonSchema),
  parameters: described('Another name for input_schema.', jsonSchema),
  output_schema: described('JSON Schema for the result.', jsonSchema),
  examples: described('Shown to models.', raw(list(raw({ anyOf: [example, { type: 'string' }] })).schema)),
  parameter_examples: described('Sample values for each argument.', raw({ type: 'object' })),
  tags: described('Labels to filter by.', words),
  routing_keywords: described('Words in a request that speak for this skill.', words),
  negative_keywords: described('Words in a request that rule it out.', words),
  example_requests: described('Requests that it should be picked for.', list(text)),
  timeout: described('A bare number is seconds.', duration(1, SKILL_LIMITS.timeoutMs)),
  mode: described('async makes every call a job.', choice('sync', 'async')),
  allow_parallel: described('false runs one call at a time.', flag),
  concurrency: described('Calls that share one worker.', integer(1, SKILL_LIMITS.concurrency)),
  isolation: described('fresh starts a new process for every call.', choice('warm', 'fresh')),
  memory: described("A worker's memory limit. A bare number is MB.", size(SKILL_LIMITS.minMemoryBytes)),
  idempotent: described('Whether running a call twice does no harm.', flag),
  retry: described('For retryable and network errors.', retry),
  internal: described('true hides it from all but other skills.', flag),
  record: described('false keeps its inputs and outputs out of the store and the log.', flag),
  dependencies: described('Packages that it imports.', list(matching(/\S/, "a package's name"))),
  permissions: described('What it may reach beyond its own folder and its request folder.', permissionsField),
  instructions: described('What a model should do, for a skill with no code.', text),
  trigger_skill: described(
    "A workflow's first skill, which takes the caller's input.",
    raw({ type: 'string' }),
  ),
  steps: described("A workflow's steps.", raw({ type: 'array', minItems: 1 })),
  output: described("A workflow's result. Absent: that of the last step that ran.", raw({})),
  author: described('For people.', raw({})),
  license: described('For people.', raw({})),
  metadata: described('Anything else; it is not read.', raw({})),
  $schema: raw({ type: 'string' }),
});

export type Manifest = FieldValue<typeof manifestField>;

export const manifestJsonSchema: JsonObject = {
  $schema: 'http://json-schema.org/draft-07/schema#',
  title: 'skillhost skill.yaml',
  ...manifestField.schema,
};

export function readInputSchema({ input_schema, parameters }: Manifest): JsonObject | undefined {
  if (input_schema && parameters)
    parameters.report('error', 'parameters is another name for input_schema; keep one');
  const value = input_schema ?? parameters;
  if (!value) return undefined;
  if (!isJsonObject(value.json))
    return value.mustBe('a JSON Schema, such as {type: object, properties: {…}}');
  const schema = readSchema(value);
  if (![schema.type ?? 'object'].flat().includes('object'))
    value.at('type').mustBe('object, since arguments have names');
  return { type: 'object', ...schema };
}

export function readSchema(value: Value): JsonObject {
  const { schema, findings } = normalizeSchema(respellSchema(value));
  for (const { path, severity, message } of findings) value.at(...path).report(severity, message);
  return schema;
}

const LITERAL_KEYWORDS = ['default', 'const', 'example'];
const LIST_KEYWORDS = ['enum', 'examples'];

/** A value from a manifest, with each number as the text that was typed wherever `schema` wants text. */
export function respell(value: Value, schema: Json | undefined): Json {
  const { json = null } = value;
  if (!isJsonObject(schema)) return json;
  if (Array.isArray(json)) return value.items.map((item) => respell(item, schema.items));
  if (isJsonObject(json)) {
    const properties = isJsonObject(schema.properties) ? schema.properties : {};
    return Object.fromEntries(value.keys.map((key) => [key, respell(value.at(key), properties[key])]));
  }
  const types = [schema.type].flat();
  const wantsText = types.includes('string') && !types.includes('number') && !types.includes('integer');
  return wantsText && (typeof json === 'number' || typeof json === 'bigint') ? (value.text ?? json) : json;
}

/** The same for the values that a schema itself holds, as in `{type: string, enum: [1.0, 1.10]}`. */
export function respellSchema(value: Value): Json {
  const { json = null } = value;
  if (!holdsNumber(json)) return json;
  if (Array.isArray(json)) return value.items.map(respellSchema);
  if (!isJsonObject(json)) return json;
  return Object.fromEntries(value.keys.map((key) => [key, respellKeyword(value.at(key), key, json)]));
}

function respellKeyword(value: Value, key: string, schema: JsonObject): Json {
  if (typeof value.json !== 'object' && !LITERAL_KEYWORDS.includes(key)) return value.json ?? null;
  const isTyped = typeof schema.type === 'string' || Array.isArray(schema.type);
  if (isTyped && LITERAL_KEYWORDS.includes(key)) return respell(value, schema);
  return isTyped && LIST_KEYWORDS.includes(key) ? respell(value, { items: schema }) : respellSchema(value);
}

function holdsNumber(json: Json): boolean {
  if (typeof json === 'object') return json !== null && Object.values(json).some(holdsNumber);
  return typeof json === 'number' || typeof json === 'bigint';
}
