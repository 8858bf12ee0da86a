import validRange from 'semver/ranges/valid.js';
import type { JsonPath } from '../../core/arguments.ts';
import { textOf } from '../../core/json-values.ts';
import { isJsonObject, stringifyJson, type Json, type JsonObject } from '../../core/json.ts';
import { idOf } from '../../core/ref.ts';
import { parseConditions } from './condition.ts';
import type { Condition, Loop, Step, Target, Template } from './definition.ts';
import { WORKFLOW_LIMITS } from './limits.ts';
import type { Reader } from './reader.ts';
import { compileTemplate, expressionsOfCondition, usesItem } from './template.ts';

const KEYS = ['skill', 'id', 'name', 'description', 'inputs', 'when', 'fallback', 'for_each', 'concurrency'];

export function parseStep(raw: JsonObject, path: JsonPath, earlier: readonly string[], reader: Reader): Step {
  reader.allowKeys(raw, path, KEYS);
  const inputs = parseInputs(raw.inputs, [...path, 'inputs'], reader);
  const target = { ...parseTarget(raw.skill, [...path, 'skill'], reader), inputs };
  const id = claimId(raw.id ?? idOf(target.ref), raw.id == null ? path : [...path, 'id'], reader);
  const fallback =
    raw.fallback == null ? undefined : parseFallback(raw.fallback, [...path, 'fallback'], inputs, reader);
  const conditions = parseConditions(raw.when, [...path, 'when'], reader);
  const forEach = parseLoop(raw, path, conditions, reader);
  const when = conditions.filter((condition) => !forEach?.filter.includes(condition));
  return { kind: 'step', id, target, fallback, when, forEach, earlier };
}

export function parseTarget(raw: Json | undefined, path: JsonPath, reader: Reader): Target {
  const ref = typeof raw === 'string' ? raw.trim() : '';
  const match = /^[\w-]{1,64}(?:@(.+))?$/.exec(ref);
  if (raw === undefined) reader.error(path.slice(0, -1), 'a step needs a skill');
  else if (!match || validRange(match[1] ?? '*') === null)
    reader.error(path, `${stringifyJson(raw)} is not a skill reference: id, id@1.2.0 or id@RANGE`);
  return { ref, place: reader.locate(path) };
}

function claimId(raw: Json, path: JsonPath, reader: Reader): string {
  const id = textOf(raw);
  if (id !== '' && !/^[\p{L}\p{M}\p{N}_-]{1,64}$/u.test(id))
    reader.error(path, `the step id ${id} must be 1 to 64 letters, digits, _ or -`);
  else if (reader.stepIds.has(id))
    reader.error(path, `duplicate step id "${id}"; give each of these steps an id of its own`);
  else if (reader.stepIds.add(id).size > WORKFLOW_LIMITS.steps)
    reader.error(path, `a workflow may have at most ${WORKFLOW_LIMITS.steps} steps`);
  return id;
}

function parseInputs(raw: Json | undefined, path: JsonPath, reader: Reader): Template | undefined {
  if (raw == null) return undefined;
  const inputs = compileTemplate(raw, path, reader);
  if (inputs.kind !== 'object' && inputs.kind !== 'expression')
    reader.error(path, 'inputs must map argument names to values, or be one template that gives such a map');
  return inputs;
}

/** A fallback gets its step's inputs unless it has its own. */
function parseFallback(raw: Json, path: JsonPath, inputs: Template | undefined, reader: Reader): Target {
  if (!isJsonObject(raw)) return { ...parseTarget(raw, path, reader), inputs };
  reader.allowKeys(raw, path, ['skill', 'inputs']);
  const own = parseInputs(raw.inputs, [...path, 'inputs'], reader);
  return { ...parseTarget(raw.skill, [...path, 'skill'], reader), inputs: own ?? inputs };
}

function parseLoop(raw: JsonObject, path: JsonPath, when: Condition[], reader: Reader): Loop | undefined {
  if (raw.for_each === undefined) {
    if ('concurrency' in raw) reader.error([...path, 'concurrency'], 'concurrency needs a for_each');
    return undefined;
  }
  const items = compileTemplate(raw.for_each, [...path, 'for_each'], reader);
  if (items.kind !== 'array' && items.kind !== 'expression')
    reader.error([...path, 'for_each'], 'for_each must be a list, or one template that gives a list');
  const concurrency = Number(raw.concurrency ?? WORKFLOW_LIMITS.defaultConcurrency);
  if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency > WORKFLOW_LIMITS.concurrency)
    reader.error(
      [...path, 'concurrency'],
      `concurrency must be a whole number from 1 to ${WORKFLOW_LIMITS.concurrency}`,
    );
  const filter = when.filter((condition) => expressionsOfCondition(condition).some(usesItem));
  return { items, concurrency, filter };
}
