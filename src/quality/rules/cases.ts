import { isJsonObject, stringifyJson, type Json } from '../../core/json.ts';
import type { Case } from '../../skill/cases.ts';
import { Shape } from '../../skill/schema/shape.ts';
import { CHECKLIST } from '../limits.ts';
import type { Flaw, Subject } from './rule.ts';

const EDGE_NAME = /\b(?:boundary|edge|corner|counter-?example)\b|边界|反例|异常/i;
const FAILING_STUB = /"error":|"success":false|"status":[45]\d\d/;

/** Whether the cases are enough to trust the skill. */
export function* caseCoverage({ skill, cases }: Subject): Generator<Flaw> {
  const at = cases[0] ? { file: cases[0].file } : [];
  if (cases.length < CHECKLIST.fewestCases) {
    const message = `The skill has fewer than ${CHECKLIST.fewestCases} cases (${cases.length}).`;
    yield { rule: 'too-few-cases', at, message };
  }
  const shape = new Shape(skill.inputSchema);
  if (cases.length > 0 && !cases.some((testCase) => isEdge(testCase, shape)))
    yield { rule: 'no-edge-case', at, message: 'No case is a boundary or a failing one.' };
}

function isEdge({ name, input, error, stubs }: Case, shape: Shape): boolean {
  if (error !== undefined || EDGE_NAME.test(name.replaceAll('_', ' '))) return true;
  return FAILING_STUB.test(stringifyJson(stubs ?? {})) || (input !== undefined && isAtBound(input, shape));
}

function isAtBound(value: Json, shape: Shape): boolean {
  const [branch] = shape.branches.filter((each) => each.takesTypeOf(value));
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
