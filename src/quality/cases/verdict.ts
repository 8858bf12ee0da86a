import type { ErrorBody } from '../../core/errors.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Outcome } from '../../core/outcome.ts';
import type { Case } from '../../skill/cases.ts';
import { QUALITY_LIMITS } from '../limits.ts';
import { describeDifferences, exactDifferences, subsetDifferences, type Difference } from './differences.ts';

export interface Verdict {
  status: 'passed' | 'failed' | 'skipped';
  /** Why it failed or was skipped. It may have several lines. */
  message?: string;
  differences?: Difference[];
}

export type Expectation = Pick<Case, 'output' | 'contains' | 'error'>;

export const PASSED: Verdict = { status: 'passed' };

export function failed(message: string): Verdict {
  return { status: 'failed', message };
}

export function skipped(message: string): Verdict {
  return { status: 'skipped', message };
}

export function judge({ output, contains, error }: Expectation, outcome: Outcome): Verdict {
  if (!outcome.success) {
    const got = describeError(outcome.error);
    if (outcome.error.code !== error) return failed(`Expected ${error ?? 'a result'}, but got ${got}`);
    const body = outcome.error as unknown as JsonObject;
    return contains === undefined ? PASSED : unlessSame('The error', subsetDifferences(contains, body));
  }
  const { data } = outcome;
  if (error !== undefined)
    return failed(
      `Expected ${error}, but the call succeeded.\n${describeDifferences([{ path: '', received: data }])}`,
    );
  const isSubstring = typeof contains === 'string' && typeof data === 'string' && data.includes(contains);
  return unlessSame('The output', [
    ...(output === undefined ? [] : exactDifferences(output, data)),
    ...(contains === undefined || isSubstring ? [] : subsetDifferences(contains, data)),
  ]);
}

export function unlessSame(subject: string, differences: Difference[]): Verdict {
  if (differences.length === 0) return PASSED;
  return {
    ...failed(`${subject} is not as expected.\n${describeDifferences(differences)}`),
    differences: differences.slice(0, QUALITY_LIMITS.differences),
  };
}

function describeError({ code, message, cause }: ErrorBody): string {
  return `${code}: ${message}${cause ? `\ncaused by ${describeError(cause)}` : ''}`;
}
