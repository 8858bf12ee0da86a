import { isJsonObject, type JsonObject } from '../../core/json.ts';
import { DEFAULT_RETRY } from '../definition.ts';
import { ID_PATTERN, toVersion } from '../identity.ts';
import { SKILL_LIMITS } from '../limits.ts';
import { choice, described, duration, flag, integer, list, mapping, matching } from './fields.ts';
import { raw, size, text, words, type Field, type Read } from './fields.ts';
import { permissions } from './permissions.ts';

export const version: Field<string> = {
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
export const manifest = mapping({
  id: described(
    'What callers name. Left out, it comes from a name that fits the pattern, or from the folder.',
    matching(ID_PATTERN, '1 to 64 letters, digits, _ or -'),
  ),
  name: described('For people, in any language.', text),
  version: described('A semantic version. 1.10 means 1.10.0; absent, 0.0.0.', version),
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
  permissions: described('What it may reach beyond its own folder and its request folder.', permissions),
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

export type Manifest = Read<typeof manifest>;

export const manifestJsonSchema: JsonObject = {
  $schema: 'http://json-schema.org/draft-07/schema#',
  title: 'skillhost skill.yaml',
  ...manifest.schema,
};
