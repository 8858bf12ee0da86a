import type { Call } from '../core/call.ts';
import type { Failure } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import type { Failed, Succeeded } from '../core/outcome.ts';
import { idOf } from '../core/ref.ts';
import type { Skill } from '../skill/definition.ts';
import { INVOKE_LIMITS } from './limits.ts';
import type { InvokeRequest } from './request.ts';

export function succeeded(request: InvokeRequest, skill: Skill | undefined, data: Json): Succeeded {
  const { call } = request;
  return {
    id: call.id,
    skill: skill?.id ?? skillIdOf(request),
    version: skill?.version,
    success: true,
    data,
    execution_ms: runTimeMs(call),
  };
}

export function failed(request: InvokeRequest, skill: Skill | undefined, { body }: Failure): Failed {
  const { call } = request;
  return {
    id: call.id,
    skill: skill?.id ?? skillIdOf(request),
    version: skill?.version,
    success: false,
    error: body,
    execution_ms: runTimeMs(call),
  };
}

export function skillIdOf({ target }: InvokeRequest): string {
  return typeof target === 'string' ? idOf(target).slice(0, INVOKE_LIMITS.echoedRefLength) : target.id;
}

function runTimeMs({ startedAt }: Call): number {
  return startedAt === undefined ? 0 : Math.ceil((performance.now() - startedAt) * 1000) / 1000;
}
