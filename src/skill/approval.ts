import { isJsonObject, type JsonObject } from '../core/json.ts';
import { DAY_MS } from '../core/units.ts';
import { described, duration, type Field, type FieldValues, mapping } from './fields.ts';
import { conditionsMayMatch } from './render.ts';
import { type Condition, expressionsOfCondition, parseConditions, ParseContext } from './template.ts';

/** When a call must wait for a person. It comes from a manifest or from the policy. */
export interface ApprovalRule {
  /** Without conditions, approval is always required. */
  readonly when: readonly Condition[];
  readonly expiresMs: number;
  /** Limits the rule to the agents whose names it accepts. */
  readonly appliesToAgent?: (agent: string) => boolean;
}

const EXPIRY = { defaultMs: DAY_MS, longestMs: 30 * DAY_MS } as const;

const conditionsField: Field<Condition[]> = {
  schema: { type: ['object', 'array'] },
  read: (value) => {
    const context = new ParseContext((path) => ({ file: value.file, line: value.at(...path).line }));
    const conditions = parseConditions(value.json, [], context);
    for (const { source, references } of conditions.flatMap(expressionsOfCondition))
      if (references.some(({ root }) => root !== 'request' && root !== 'context'))
        context.error([], `${source}: the condition of an approval can use only request and context`);
    for (const { path, message } of context.errors) value.at(...path).report('error', message);
    return conditions;
  },
};

export const APPROVAL_FIELDS = {
  when: described(
    'Requires approval only if these conditions hold, or cannot be evaluated.',
    conditionsField,
  ),
  expires: described('How long the call waits for a decision.', duration(1, EXPIRY.longestMs)),
};

const optionsField = mapping(APPROVAL_FIELDS);

export const approvalField: Field<ApprovalRule> = {
  schema: { anyOf: [{ enum: ['required', true, false] }, optionsField.schema] },
  read: (value) => {
    if (isJsonObject(value.json)) return toApprovalRule(optionsField.read(value));
    if (value.json === 'required' || value.json === true) return toApprovalRule();
    return value.json === false ? undefined : value.mustBe('required, or a mapping with when and expires');
  },
};

export function toApprovalRule({ when, expires }: FieldValues<typeof APPROVAL_FIELDS> = {}): ApprovalRule {
  return { when: when ?? [], expiresMs: expires ?? EXPIRY.defaultMs };
}

const NO_RULES: readonly ApprovalRule[] = [];

export const noRules = (): readonly ApprovalRule[] => NO_RULES;

export function onlyRule(rule: ApprovalRule): () => readonly ApprovalRule[] {
  const rules = [rule];
  return () => rules;
}

export function appliesToCaller({ appliesToAgent }: ApprovalRule, { agent }: { agent?: string }): boolean {
  return !appliesToAgent || (agent !== undefined && appliesToAgent(agent));
}

export function appliesToInput({ when }: ApprovalRule, request: JsonObject, context: JsonObject): boolean {
  return conditionsMayMatch(when, { request, context, outputs: new Map() });
}
