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
import { caseArguments } from './case.ts';
import { LINT_THRESHOLDS } from './limits.ts';

const error = (fix: string) => ({ severity: 'error', fix }) as const;
const warning = (fix: string) => ({ severity: 'warning', fix }) as const;

/** Each rule's severity and default fix. */
export const RULES = {
  'does-not-load': error('Correct this line. The skill is not served until it loads.'),
  'broken-code': error('Correct the code. Otherwise every call fails.'),
  'unknown-skill': error('Correct the id, or add that skill.'),
  'impossible-schema': error('Add the field to properties, or remove it from required.'),
  'unreadable-case': error('Write each case as {name, input} with output, contains or error.'),
  'invalid-example': error('Correct either the example or the schema.'),
  'keyword-conflict': error('Remove one of the two keywords, or make the negative keyword more specific.'),
  'load-warning': warning('Change the file as the message says.'),
  'no-when-not-to-use': warning(
    'Add a sentence such as "Not for refunds." or "不适用于退款。" to the description.',
  ),
  'vague-id': warning('Name the action and its object, as query_order_status does.'),
  'no-keywords': warning('Add routing_keywords: words that identify this skill and no other.'),
  overlap: warning('Merge the two skills, or say in each description what the skill is not for.'),
  'parameter-type': warning('Give it a type, such as "type: string".'),
  'parameter-description': warning('Describe its meaning and format.'),
  'too-many-parameters': warning('Split the skill, or move fixed settings to config.json.'),
  'no-output-schema': warning(
    'Add an output_schema, so that results are validated and workflows can rely on them.',
  ),
  'provider-schema': warning('Write the schema as one object with named properties, without this construct.'),
  'too-few-cases': warning('Add a typical case, a boundary case and a failing case to tests/cases.json.'),
  'no-edge-case': warning('Add a case that expects an error, or one with an empty or extreme value.'),
  'too-many-examples': warning('Keep the most varied examples, and move the rest to tests/cases.json.'),
  'breaking-change': warning('Increment the major version, or keep the schema backward compatible.'),
  'signature-mismatch': error('Make the schema and the handler agree. Otherwise valid calls fail.'),
  'signature-differs': warning('Make the schema and the handler agree.'),
  'unread-signature': warning('Install its packages, or make the file importable without effects.'),
  'mcp-tools-changed': warning('Review the change, and run skillhost import mcp again to accept it.'),
  'mcp-unreachable': warning("Check the server's command or URL, and its grants."),
} as const;

export type RuleName = keyof typeof RULES;

export interface LintContext {
  skill: Skill;
  cases: readonly TestCase[];
  catalog: CatalogView;
}

export interface Violation {
  rule: RuleName;
  /** A path in the manifest, or a location in another file. */
  at: JsonPath | Pick<Problem, 'file' | 'line'>;
  message: string;
  /** Overrides the rule's default fix. */
  fix?: string;
}

export type Check = (context: LintContext) => Iterable<Violation> | AsyncIterable<Violation>;

/** Returns the checks of a skill's manifest, schemas, examples and cases. */
export async function definitionChecks(catalog: CatalogView): Promise<Check[]> {
  const checkOverlap = await createOverlapCheck(catalog);
  return [checkSubSkills, checkExamples, checkDiscoverability, checkSchemas, checkCaseCoverage, checkOverlap];
}

function* checkSubSkills({ skill, catalog }: LintContext): Generator<Violation> {
  for (const [index, ref] of skill.permissions.skills.entries()) {
    try {
      catalog.resolveDependency(ref);
    } catch (thrown) {
      const message = `permissions.skills lists "${ref}", which cannot be resolved: ${Failure.from(thrown).message}`;
      yield { rule: 'unknown-skill', at: ['permissions', 'skills', index], message };
    }
  }
}

/** Examples must be valid, because a model imitates them, including their mistakes. */
function* checkExamples({ skill, cases }: LintContext): Generator<Violation> {
  for (const { name, file, line, origin, input, output, error } of cases) {
    if (error !== undefined || input === undefined) continue;
    // A test case may send input that needs repair. An example is shown to a model, so it must be valid as written.
    const errors =
      origin === 'examples' ? exampleErrors(skill, input, output) : caseErrors(skill, input, output);
    for (const reason of errors)
      yield { rule: 'invalid-example', at: { file, line }, message: `In "${name}", ${reason}` };
  }
  // A model-backed skill's `examples` list ends with those from its files, which were already checked above.
  const fileExamples = cases.filter(
    ({ origin, input, output }) => origin === 'examples' && input !== undefined && output !== undefined,
  );
  const inManifest = skill.examples.length - (skill.kind.needsModel ? fileExamples.length : 0);
  for (const [index, example] of skill.examples.slice(0, inManifest).entries())
    for (const reason of typeof example === 'string'
      ? []
      : exampleErrors(skill, example.input, example.output))
      yield {
        rule: 'invalid-example',
        at: ['examples', index],
        message: `In example ${index + 1}, ${reason}`,
      };
  yield* checkParameterExamples(skill);
  const count = inManifest + fileExamples.length;
  if (count > LINT_THRESHOLDS.maxExamples) {
    const message = `The skill has ${count} examples; more than ${LINT_THRESHOLDS.maxExamples} use up a model's context with little benefit.`;
    yield { rule: 'too-many-examples', at: ['examples'], message };
  }
}

/** A string in place of an object is treated as a prose description, and is not validated. */
function exampleErrors(skill: Skill, input: Json, output: Json | undefined): string[] {
  const acceptsString =
    skill.outputSchema && new Shape(skill.outputSchema).branches.some((b) => b.acceptsTypeOf(''));
  return [
    ...(typeof input === 'string' ? [] : inputErrors(skill, { source: 'program', value: input })),
    ...(typeof output === 'string' && !acceptsString ? [] : outputErrors(skill, output)),
  ];
}

function caseErrors(skill: Skill, input: Json, output: Json | undefined): string[] {
  return [...inputErrors(skill, caseArguments(input)), ...outputErrors(skill, output)];
}

function inputErrors(...call: Parameters<typeof prepareInput>): string[] {
  try {
    prepareInput(...call);
    return [];
  } catch (thrown) {
    return [`the input does not match the input schema: ${Failure.from(thrown).message}`];
  }
}

function outputErrors({ outputSchema }: Skill, output: Json | undefined): string[] {
  const issues = outputSchema && output !== undefined ? issuesOf(outputSchema, output, 'output') : [];
  return issues.length > 0 ? [`the output does not match the output schema: ${describeIssues(issues)}`] : [];
}

function* checkParameterExamples({ parameterExamples, inputSchema }: Skill): Generator<Violation> {
  for (const [name, values] of Object.entries(parameterExamples))
    for (const [index, value] of values.entries()) {
      const prefix = `${childPointer('', name)}/`;
      const issues = issuesOf(inputSchema, { [name]: value }).filter(({ path }) =>
        `${path}/`.startsWith(prefix),
      );
      const message = `A parameter example does not match the input schema: ${describeIssues(issues)}`;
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

/** Checks that a model or the router can tell when to choose the skill. */
function* checkDiscoverability({ skill }: LintContext): Generator<Violation> {
  const words =
    skill.id
      .replace(/([a-z])([A-Z])/g, '$1 $2')
      .toLowerCase()
      .match(/[a-z]+/g) ?? [];
  if (words.every((word) => word.length === 1 || VAGUE_WORDS.has(word)))
    yield { rule: 'vague-id', at: ['id'], message: `The id "${skill.id}" does not say what the skill does.` };
  // Internal skills are never chosen by their description.
  if (skill.internal) return;
  if (
    ![skill.description, skill.source.skillMdBody ?? ''].some(
      (text) => splitDisclaimers(text).disclaimers.length,
    )
  )
    yield {
      rule: 'no-when-not-to-use',
      at: ['description'],
      message: 'The description does not say when not to use the skill.',
    };
  if (skill.routingKeywords.length === 0)
    yield { rule: 'no-keywords', at: ['routing_keywords'], message: 'The skill has no routing keywords.' };
  yield* checkKeywordConflicts(skill);
}

function* checkKeywordConflicts({ routingKeywords, negativeKeywords }: Skill): Generator<Violation> {
  const negatives = new KeywordTable();
  negatives.add(0, negativeKeywords);
  for (const [index, keyword] of routingKeywords.entries()) {
    const [hit] = negatives.find(keyword);
    if (!hit) continue;
    const message = `The keyword "${keyword}" can never match, because it contains the negative keyword "${hit.keyword}".`;
    yield { rule: 'keyword-conflict', at: ['routing_keywords', index], message };
  }
}

/** Checks that the schemas tell a model what to send and what to expect. */
function* checkSchemas({ skill }: LintContext): Generator<Violation> {
  // A script skill's schemas are defined by the service, not by the skill's author.
  if (skill.kind.runsScripts) return;
  yield* checkRequiredFields('input_schema', skill.inputSchema);
  yield* checkRequiredFields('output_schema', skill.outputSchema ?? {});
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
  if (parameters.size > LINT_THRESHOLDS.maxParameters) {
    const message = `The skill has ${parameters.size} parameters; models make more mistakes with more than ${LINT_THRESHOLDS.maxParameters}.`;
    yield { rule: 'too-many-parameters', at: ['input_schema'], message };
  }
  if (!skill.outputSchema)
    yield { rule: 'no-output-schema', at: ['output_schema'], message: 'The skill has no output schema.' };
  for (const { provider, path, reason } of skill.internal ? [] : providerRejections(skill.inputSchema)) {
    const message = `${provider} would reject the input schema as written: ${reason}`;
    yield { rule: 'provider-schema', at: ['input_schema', ...path], message };
  }
}

function* checkRequiredFields(key: string, schema: JsonObject): Generator<Violation> {
  for (const { required, properties, otherProperties } of new Shape(schema).branches)
    for (const name of otherProperties.schemas.includes(false) ? required : []) {
      const message = `No value can match the schema: it requires "${name}", but does not allow that field.`;
      if (!properties.has(name)) yield { rule: 'impossible-schema', at: [key, 'required'], message };
    }
}

const EDGE_NAME = /\b(?:boundary|edge|corner|counter-?example)\b|边界|反例|异常/i;
const FAILING_STUB = /"error":|"success":false|"status":[45]\d\d/;

/** Checks that there are enough test cases, including an edge case. */
function* checkCaseCoverage({ skill, cases }: LintContext): Generator<Violation> {
  const at = cases[0] ? { file: cases[0].file } : [];
  if (cases.length < LINT_THRESHOLDS.minCases) {
    const message = `The skill has fewer than ${LINT_THRESHOLDS.minCases} cases (${cases.length}).`;
    yield { rule: 'too-few-cases', at, message };
  }
  const shape = new Shape(skill.inputSchema);
  if (cases.length > 0 && !cases.some((testCase) => isEdgeCase(testCase, shape)))
    yield { rule: 'no-edge-case', at, message: 'No case tests a boundary value or a failure.' };
}

function isEdgeCase({ name, input, error, stubs }: TestCase, shape: Shape): boolean {
  if (error !== undefined || EDGE_NAME.test(name.replaceAll('_', ' '))) return true;
  return FAILING_STUB.test(stringifyJson(stubs ?? {})) || (input !== undefined && isAtBound(input, shape));
}

function isAtBound(value: Json, shape: Shape): boolean {
  const [branch] = shape.branches.filter((each) => each.acceptsTypeOf(value));
  if (!branch) return false;
  const equalsBound = (size: Json, ...keywords: string[]): boolean =>
    keywords.some((keyword) => branch.keyword(keyword) === size);
  if (typeof value === 'string')
    return !value.trim() || equalsBound([...value].length, 'minLength', 'maxLength');
  if (Array.isArray(value))
    return (
      value.length === 0 ||
      equalsBound(value.length, 'maxItems') ||
      value.some((item, at) => isAtBound(item, branch.item(at)))
    );
  if (!isJsonObject(value)) return equalsBound(value, 'minimum', 'maximum');
  return Object.entries(value).some(([key, member]) =>
    isAtBound(member, branch.properties.get(key) ?? branch.otherProperties),
  );
}

/** Each skill is compared only with its nearest neighbours, to avoid quadratic time. */
const MAX_NEIGHBOURS = 10;

/** Reports skills that would match the same requests. */
async function createOverlapCheck({ skills }: CatalogView): Promise<Check> {
  const index = await SkillIndex.build(
    skills.map((skill) => ({ ...skill, routingKeywords: [], negativeKeywords: [] })),
  );
  const byId = new Map(skills.map((skill) => [skill.id, skill]));
  const byKeyword = new Map<string, string[]>();
  for (const { id, routingKeywords } of skills)
    for (const keyword of routingKeywords.map(normalizeKeyword)) {
      const ids = byKeyword.get(keyword) ?? [];
      if (ids.length < MAX_NEIGHBOURS) byKeyword.set(keyword, [...ids, id]);
    }

  return function* ({ skill }) {
    if (skill.internal) return;
    const query = withoutDisclaimers(skill.description);
    const neighbours = index.search(query, MAX_NEIGHBOURS).matches.filter(({ id }) => id !== skill.id);
    const similar = neighbours.filter(
      ({ id }) => descriptionSimilarity(skill, byId.get(id)!) >= LINT_THRESHOLDS.overlap,
    );
    if (similar.length > 0) {
      const message = `The description of ${skill.id} overlaps with that of ${similar.map(({ id }) => id).join(', ')}.`;
      yield { rule: 'overlap', at: ['description'], message };
    }
    for (const [at, keyword] of skill.routingKeywords.entries()) {
      const others = byKeyword.get(normalizeKeyword(keyword))?.filter((id) => id !== skill.id) ?? [];
      const message = `${skill.id} overlaps with ${others.join(', ')}: they share the keyword "${keyword}".`;
      const fix = 'Keep the keyword for one skill, and give the others more specific keywords.';
      if (others.length > 0) yield { rule: 'overlap', at: ['routing_keywords', at], message, fix };
    }
  };
}

function normalizeKeyword(keyword: string): string {
  return keyword.normalize('NFKC').toLowerCase();
}

/** The Dice coefficient of the significant words in two descriptions. */
function descriptionSimilarity(one: Skill, other: Skill): number {
  const [a, b] = [termsOf(one), termsOf(other)];
  return (2 * [...a].filter((term) => b.has(term)).length) / (a.size + b.size);
}

function termsOf({ description }: Skill): Set<Term> {
  const words = tokenize(withoutDisclaimers(description)).filter(
    ({ kind, generic }) => kind !== 'character' && !generic,
  );
  return new Set(words.map(({ term }) => term));
}
