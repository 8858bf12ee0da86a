import type { CatalogView } from '../catalog/view.ts';
import type { JsonPath } from '../core/arguments.ts';
import { Failure, type Problem } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import { providerRejections } from '../llm/tool-schemas.ts';
import { Shape } from '../schema/shape.ts';
import { describeIssues, issuesOf, prepareInput } from '../schema/validate.ts';
import { childPointer, TYPES } from '../schema/values.ts';
import { KeywordTable, SkillIndex } from '../search/skill-index.ts';
import { splitDisclaimers, withoutDisclaimers } from '../search/skill-text.ts';
import { type Term, tokenize } from '../search/tokenizer.ts';
import type { TestCase } from '../skill/cases.ts';
import type { Skill } from '../skill/skill.ts';
import { argumentsOf } from './case.ts';
import { CHECKLIST } from './limits.ts';

const error = (fix: string) => ({ severity: 'error', fix }) as const;
const warning = (fix: string) => ({ severity: 'warning', fix }) as const;

export const RULES = {
  'does-not-load': error('Correct this line; until then the skill is not served.'),
  'broken-code': error('Correct the code; every call would fail.'),
  'unknown-skill': error('Correct the id, or add that skill.'),
  'impossible-schema': error('Add it to properties, or take it out of required.'),
  'unreadable-case': error('Write each case as {name, input} with output, contains or error.'),
  'invalid-example': error('Correct the example or the schema, so that they agree.'),
  'keyword-conflict': error('Remove one of the two, or make the negative keyword more specific.'),
  'load-warning': warning('Change the file as the message says.'),
  'no-when-not-to-use': warning(
    'Add a sentence such as "Not for refunds." or "不适用于退款。" to the description.',
  ),
  'vague-id': warning('Name the action and its object, as query_order_status does.'),
  'no-keywords': warning('Add routing_keywords: the words that mean this skill and no other.'),
  overlap: warning('Merge the two, or say in each description what it is not for.'),
  'parameter-type': warning('Give it a type, such as "type: string".'),
  'parameter-description': warning('Say what it means and how it is written.'),
  'too-many-parameters': warning('Split the skill, or move fixed settings to config.json.'),
  'no-output-schema': warning(
    'Add an output_schema, so that results are checked and workflows can rely on them.',
  ),
  'provider-schema': warning('Write the schema as one object with named properties, without this construct.'),
  'too-few-cases': warning('Add a usual, a boundary and a failing case to tests/cases.json.'),
  'no-edge-case': warning('Add a case that expects an error, or one with an empty or extreme value.'),
  'too-many-examples': warning('Keep the ones that differ most, and move the rest to tests/cases.json.'),
  'breaking-change': warning('Raise the major version, or keep what callers rely on.'),
} as const;

export type RuleName = keyof typeof RULES;

export interface LintContext {
  skill: Skill;
  cases: readonly TestCase[];
  catalog: CatalogView;
}

export interface Violation {
  rule: RuleName;
  /** A path in the manifest, or a place in another file. */
  at: JsonPath | Pick<Problem, 'file' | 'line'>;
  message: string;
  /** Where there is more to say than the rule's own. */
  fix?: string;
}

export type Check = (subject: LintContext) => Iterable<Violation> | AsyncIterable<Violation>;

export function* unknownSkills({ skill, catalog }: LintContext): Generator<Violation> {
  for (const [index, ref] of skill.permissions.skills.entries()) {
    try {
      catalog.resolveDependency(ref);
    } catch (thrown) {
      const message = `It may call "${ref}", but cannot: ${Failure.from(thrown).message}`;
      yield { rule: 'unknown-skill', at: ['permissions', 'skills', index], message };
    }
  }
}

/** A model copies its examples, mistakes and all. */
export function* brokenExamples({ skill, cases }: LintContext): Generator<Violation> {
  for (const { name, file, line, origin, input, output, error } of cases) {
    if (error !== undefined || input === undefined) continue;
    // A test may send what has to be mended; an example teaches a model, so it has to be right as written.
    const faults =
      origin === 'examples' ? exampleFaults(skill, input, output) : caseFaults(skill, input, output);
    for (const fault of faults)
      yield { rule: 'invalid-example', at: { file, line }, message: `In "${name}", ${fault}` };
  }
  // A model-backed skill's examples end with those of its files, which were reported in place above.
  const filed = cases.filter(
    ({ origin, input, output }) => origin === 'examples' && input !== undefined && output !== undefined,
  );
  const declared = skill.examples.length - (skill.implementation.kind === 'model' ? filed.length : 0);
  for (const [index, example] of skill.examples.slice(0, declared).entries())
    for (const fault of typeof example === 'string'
      ? []
      : exampleFaults(skill, example.input, example.output))
      yield {
        rule: 'invalid-example',
        at: ['examples', index],
        message: `In example ${index + 1}, ${fault}`,
      };
  yield* parameterExamples(skill);
  const count = declared + filed.length;
  if (count > CHECKLIST.mostExamples) {
    const message = `The skill has ${count} examples; more than ${CHECKLIST.mostExamples} fill a model's context for little gain.`;
    yield { rule: 'too-many-examples', at: ['examples'], message };
  }
}

/** Where the schema wants an object, text is a description of one, and is exempt. */
function exampleFaults(skill: Skill, input: Json, output: Json | undefined): string[] {
  const takesText =
    skill.outputSchema && new Shape(skill.outputSchema).branches.some((b) => b.acceptsTypeOf(''));
  return [
    ...(typeof input === 'string' ? [] : inputFaults(skill, { source: 'program', value: input })),
    ...(typeof output === 'string' && !takesText ? [] : outputFaults(skill, output)),
  ];
}

function caseFaults(skill: Skill, input: Json, output: Json | undefined): string[] {
  return [...inputFaults(skill, argumentsOf(input)), ...outputFaults(skill, output)];
}

function inputFaults(...call: Parameters<typeof prepareInput>): string[] {
  try {
    prepareInput(...call);
    return [];
  } catch (thrown) {
    return [`the input breaks the input schema: ${Failure.from(thrown).message}`];
  }
}

function outputFaults({ outputSchema }: Skill, output: Json | undefined): string[] {
  const issues = outputSchema && output !== undefined ? issuesOf(outputSchema, output) : [];
  return issues.length > 0 ? [`the output breaks the output schema: ${describeIssues(issues)}`] : [];
}

function* parameterExamples({ parameterExamples, inputSchema }: Skill): Generator<Violation> {
  for (const [name, values] of Object.entries(parameterExamples))
    for (const [index, value] of values.entries()) {
      const place = `${childPointer('', name)}/`;
      const issues = issuesOf(inputSchema, { [name]: value }).filter(({ path }) =>
        `${path}/`.startsWith(place),
      );
      const message = `A parameter example breaks the input schema: ${describeIssues(issues)}`;
      if (issues.length > 0)
        yield { rule: 'invalid-example', at: ['parameter_examples', name, index], message };
    }
}

const VAGUE_WORDS = new Set(
  `a action agent all analyze api assistant bar baz call check common content core data default demo do doit
  example exec execute fetch foo func function general generic get go handle handler help helper helpers info
  input it item items job main make manage manager misc my new op other process processor query request run
  runner sample script search service set skill something stuff task temp test the thing things tmp tool tools
  update util utility utils v work worker`.split(/\s+/),
);

/** Whether a model or the router can tell when to choose the skill. */
export function* findability({ skill }: LintContext): Generator<Violation> {
  const words =
    skill.id
      .replace(/([a-z])([A-Z])/g, '$1 $2')
      .toLowerCase()
      .match(/[a-z]+/g) ?? [];
  if (words.every((word) => word.length === 1 || VAGUE_WORDS.has(word)))
    yield { rule: 'vague-id', at: ['id'], message: `The id "${skill.id}" does not say what the skill does.` };
  // Nobody chooses an internal skill by its description.
  if (skill.internal) return;
  if (![skill.description, skill.source.skillMdBody ?? ''].some((text) => splitDisclaimers(text).disclaims))
    yield {
      rule: 'no-when-not-to-use',
      at: ['description'],
      message: 'The description does not say when not to use the skill.',
    };
  if (skill.routingKeywords.length === 0)
    yield { rule: 'no-keywords', at: ['routing_keywords'], message: 'The skill has no routing keywords.' };
  yield* keywordConflicts(skill);
}

function* keywordConflicts({ routingKeywords, negativeKeywords }: Skill): Generator<Violation> {
  const excluding = new KeywordTable();
  excluding.add(0, negativeKeywords);
  for (const [index, keyword] of routingKeywords.entries()) {
    const [hit] = excluding.find(keyword);
    if (!hit) continue;
    const message = `The keyword "${keyword}" can never apply, because the negative keyword "${hit.keyword}" is in it.`;
    yield { rule: 'keyword-conflict', at: ['routing_keywords', index], message };
  }
}

/** Whether a model can tell what to send and what it will get. */
export function* interfaceFlaws({ skill }: LintContext): Generator<Violation> {
  // The host, not the author, says what a script takes and gives.
  if (skill.implementation.kind === 'script') return;
  yield* impossibleFields('input_schema', skill.inputSchema);
  yield* impossibleFields('output_schema', skill.outputSchema ?? {});
  const parameters = new Map(
    new Shape(skill.inputSchema).branches.flatMap(({ properties }) => [...properties]),
  );
  for (const [name, shape] of parameters) {
    const at = ['input_schema', 'properties', name];
    if (shape.branches.some(({ types }) => types.length === TYPES.length))
      yield { rule: 'parameter-type', at, message: `The parameter "${name}" has no type.` };
    if (!shape.keyword('description'))
      yield { rule: 'parameter-description', at, message: `The parameter "${name}" has no description.` };
  }
  if (parameters.size > CHECKLIST.mostParameters) {
    const message = `The skill has ${parameters.size} parameters; models fill more than ${CHECKLIST.mostParameters} badly.`;
    yield { rule: 'too-many-parameters', at: ['input_schema'], message };
  }
  if (!skill.outputSchema)
    yield { rule: 'no-output-schema', at: ['output_schema'], message: 'The skill has no output schema.' };
  for (const { provider, path, reason } of skill.internal ? [] : providerRejections(skill.inputSchema)) {
    const message = `${provider} would refuse the input schema as it is written: ${reason}`;
    yield { rule: 'provider-schema', at: ['input_schema', ...path], message };
  }
}

function* impossibleFields(key: string, schema: JsonObject): Generator<Violation> {
  for (const { required, properties, otherProperties } of new Shape(schema).branches)
    for (const name of otherProperties.schemas.includes(false) ? required : []) {
      const message = `Nothing can satisfy the schema: it requires "${name}", and allows no such field.`;
      if (!properties.has(name)) yield { rule: 'impossible-schema', at: [key, 'required'], message };
    }
}

const EDGE_NAME = /\b(?:boundary|edge|corner|counter-?example)\b|边界|反例|异常/i;
const FAILING_STUB = /"error":|"success":false|"status":[45]\d\d/;

/** Whether the cases are enough to trust the skill. */
export function* caseCoverage({ skill, cases }: LintContext): Generator<Violation> {
  const at = cases[0] ? { file: cases[0].file } : [];
  if (cases.length < CHECKLIST.fewestCases) {
    const message = `The skill has fewer than ${CHECKLIST.fewestCases} cases (${cases.length}).`;
    yield { rule: 'too-few-cases', at, message };
  }
  const shape = new Shape(skill.inputSchema);
  if (cases.length > 0 && !cases.some((testCase) => isEdge(testCase, shape)))
    yield { rule: 'no-edge-case', at, message: 'No case is a boundary or a failing one.' };
}

function isEdge({ name, input, error, stubs }: TestCase, shape: Shape): boolean {
  if (error !== undefined || EDGE_NAME.test(name.replaceAll('_', ' '))) return true;
  return FAILING_STUB.test(stringifyJson(stubs ?? {})) || (input !== undefined && isAtBound(input, shape));
}

function isAtBound(value: Json, shape: Shape): boolean {
  const [branch] = shape.branches.filter((each) => each.acceptsTypeOf(value));
  if (!branch) return false;
  const reaches = (size: Json, ...keywords: string[]): boolean =>
    keywords.some((keyword) => branch.keyword(keyword) === size);
  if (typeof value === 'string') return !value.trim() || reaches([...value].length, 'minLength', 'maxLength');
  if (Array.isArray(value))
    return (
      value.length === 0 ||
      reaches(value.length, 'maxItems') ||
      value.some((item, at) => isAtBound(item, branch.item(at)))
    );
  if (!isJsonObject(value)) return reaches(value, 'minimum', 'maximum');
  return Object.entries(value).some(([key, member]) =>
    isAtBound(member, branch.properties.get(key) ?? branch.otherProperties),
  );
}

/** Only so many nearest skills are compared, so that the work does not grow with the square of the catalog. */
const RIVALS = 10;

/** Finds skills that claim the same requests. */
export async function overlapIn({ skills }: CatalogView): Promise<Check> {
  const index = await SkillIndex.build(
    skills.map((skill) => ({ ...skill, routingKeywords: [], negativeKeywords: [] })),
  );
  const byId = new Map(skills.map((skill) => [skill.id, skill]));
  const byKeyword = new Map<string, string[]>();
  for (const { id, routingKeywords } of skills)
    for (const keyword of routingKeywords.map(fold)) {
      const ids = byKeyword.get(keyword) ?? [];
      if (ids.length < RIVALS) byKeyword.set(keyword, [...ids, id]);
    }

  return function* ({ skill }) {
    if (skill.internal) return;
    const claims = withoutDisclaimers(skill.description);
    const rivals = index.search(claims, RIVALS).matches.filter(({ id }) => id !== skill.id);
    const alike = rivals.filter(({ id }) => sharedWords(skill, byId.get(id)!) >= CHECKLIST.overlap);
    if (alike.length > 0) {
      const message = `The description of ${skill.id} overlaps with that of ${alike.map(({ id }) => id).join(', ')}.`;
      yield { rule: 'overlap', at: ['description'], message };
    }
    for (const [at, keyword] of skill.routingKeywords.entries()) {
      const others = byKeyword.get(fold(keyword))?.filter((id) => id !== skill.id) ?? [];
      const message = `${skill.id} overlaps with ${others.join(', ')}: they share the keyword "${keyword}".`;
      const fix = 'Keep the keyword for one skill, and give the others longer ones.';
      if (others.length > 0) yield { rule: 'overlap', at: ['routing_keywords', at], message, fix };
    }
  };
}

function fold(keyword: string): string {
  return keyword.normalize('NFKC').toLowerCase();
}

/** The share of two descriptions' telling words that are in both. */
function sharedWords(one: Skill, other: Skill): number {
  const [a, b] = [termsOf(one), termsOf(other)];
  return (2 * [...a].filter((term) => b.has(term)).length) / (a.size + b.size);
}

function termsOf({ description }: Skill): Set<Term> {
  const words = tokenize(withoutDisclaimers(description)).filter(
    ({ kind, generic }) => kind !== 'character' && !generic,
  );
  return new Set(words.map(({ term }) => term));
}
