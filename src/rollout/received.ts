import { argumentsText, type Arguments } from '../core/arguments.ts';
import type { Outcome } from '../core/outcome.ts';
import type { ErrorBody } from '../core/errors.ts';
import { parseJson } from '../core/json.ts';

/** A call's arguments in a form that can be run again: the pipeline changes parsed ones in place. */
export interface Received {
  arguments: string;
  /** Another skill passed them, so they are never mended. */
  by_skill?: true;
}

export function receivedOf(received: Arguments): Received {
  return { arguments: argumentsText(received), ...(received.source === 'program' && { by_skill: true }) };
}

export function argumentsOf({ arguments: text, by_skill }: Received): Arguments {
  return by_skill ? { source: 'program', value: parseJson(text) } : { source: 'text', text };
}

/** A call that was turned away or given up says nothing about its skill. */
export function wasNotTried(outcome: Outcome): boolean {
  return !outcome.success && ['OVERLOADED', 'CANCELLED'].includes(outcome.error.code);
}

export function rootCause(error: ErrorBody): ErrorBody {
  return error.cause ? rootCause(error.cause) : error;
}
