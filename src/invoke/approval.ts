import { hash } from 'node:crypto';
import { Redaction } from '../auth/redaction.ts';
import { Failure } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import { canonicalJson } from '../schema/values.ts';
import { type ApprovalRule, appliesToCaller, appliesToInput } from '../skill/approval.ts';
import type { PreparedCall } from './prepared-call.ts';

/** A call that may run only after a person has approved it. */
export interface ApprovalRequest {
  /** Identifies exactly this call at this place in its job, so that an approval covers nothing else. */
  fingerprint: string;
  /** The fingerprint covers values that `call` hides, so it must not be stored in clear. */
  coversCredentials: boolean;
  expiresMs: number;
  call: ShownCall;
}

/** What an approver sees. */
export interface ShownCall {
  skill: string;
  version: string;
  digest: string;
  input: JsonObject;
  context: JsonObject;
  /** The id of the workflow step, if the call is one. */
  step?: string;
  files?: { path: string; size: number; sha256: string }[];
  /** Where credentials are hidden, as JSON Pointers. */
  redacted?: string[];
}

interface Place {
  path: string;
  step?: string;
  /** Credentials of the workflows above the call. */
  maskedValues: readonly string[];
}

/** Returns the request for approval, or undefined if the call needs none. Its files must have been loaded. */
export function approvalRequestFor(prepared: PreparedCall, place: Place): ApprovalRequest | undefined {
  const { skill, input, context } = prepared;
  const rules = [
    ...ownRules(prepared).filter((rule) => appliesToInput(rule, input, context)),
    // Code cannot pause, and the input that it will pass is unknown. A workflow asks at the step instead.
    ...(skill.kind.delegates ? [] : calleeRules(prepared)),
  ];
  if (rules.length === 0) return undefined;
  const redaction = new Redaction(place, [skill.inputSchema]).learn(input, context);
  const files = describeFiles(prepared);
  const call: ShownCall = {
    skill: skill.id,
    version: skill.version,
    digest: skill.digest,
    input: redaction.redact(input, '/input'),
    context: redaction.redact(context, '/context'),
    step: place.step,
    ...(files.length > 0 && { files }),
    ...(redaction.paths.length > 0 && { redacted: redaction.paths }),
  };
  const expiresMs = Math.min(...rules.map((rule) => rule.expiresMs));
  const fingerprint = hash('sha256', place.path + hashOfCall(prepared));
  return { fingerprint, coversCredentials: !!(prepared.secrets ?? call.redacted), expiresMs, call };
}

/** Whether the call, or one of its steps, can turn out to need approval. */
export function mayWaitForApproval(prepared: PreparedCall): boolean {
  const { skill, catalog, input, context } = prepared;
  if (!catalog.mayNeedApproval(skill)) return false;
  return (
    calleeRules(prepared).length > 0 ||
    ownRules(prepared).some((rule) => appliesToInput(rule, input, context))
  );
}

/** Equal for two calls only if the same caller runs the same files on the same values. */
export function hashOfCall(prepared: PreparedCall): string {
  const { caller, skill, input, context, secrets = {} } = prepared;
  const version = [skill.id, skill.version, skill.digest];
  return hash(
    'sha256',
    canonicalJson([caller.owner, version, input, context, secrets, describeFiles(prepared)]),
  );
}

export function approvalDenied(
  { skill, step }: Pick<ShownCall, 'skill' | 'step'>,
  comment?: string | null,
): Failure {
  const message = `A person denied the call to ${skill}, so it did not run. Do not send it again.`;
  return new Failure('APPROVAL_DENIED', comment ? `${message} Their comment: ${comment}` : message, { step });
}

function ownRules({ skill, caller }: PreparedCall): ApprovalRule[] {
  return skill.approvals().filter((rule) => appliesToCaller(rule, caller));
}

function calleeRules({ skill, catalog, caller }: PreparedCall): ApprovalRule[] {
  return catalog.calleeApprovals(skill).filter((rule) => appliesToCaller(rule, caller));
}

function describeFiles({ files }: PreparedCall): NonNullable<ShownCall['files']> {
  return files.map(({ path, content }) => ({ path, size: content.length, sha256: hash('sha256', content) }));
}
