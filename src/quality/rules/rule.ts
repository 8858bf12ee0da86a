import type { JsonPath } from '../../core/arguments.ts';
import type { Problem } from '../../core/problem.ts';
import type { CatalogView } from '../../registry/view.ts';
import type { Case } from '../../skill/cases.ts';
import type { Skill } from '../../skill/definition.ts';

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

export interface Subject {
  skill: Skill;
  cases: readonly Case[];
  catalog: CatalogView;
}

export interface Flaw {
  rule: RuleName;
  /** A path in the manifest, or a place in another file. */
  at: JsonPath | Pick<Problem, 'file' | 'line'>;
  message: string;
  /** Where there is more to say than the rule's own. */
  fix?: string;
}

export type Check = (subject: Subject) => Iterable<Flaw> | AsyncIterable<Flaw>;
