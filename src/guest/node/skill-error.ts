import type { SkillError as Declared } from '../../../types/index.d.ts';

const KEY = Symbol.for('skillhost.SkillError');

/** The worker and the package that skills import are separate bundles; `instanceof` needs one class. */
export const SkillError: typeof Declared = ((globalThis as { [KEY]?: typeof Declared })[KEY] ??=
  class SkillError extends Error {
    override name = 'SkillError';
    readonly code: string;
    readonly retryable: boolean;

    constructor(message: string, code = 'EXEC_FAILED', retryable = false) {
      super(message);
      this.code = code;
      this.retryable = retryable;
    }
  });
