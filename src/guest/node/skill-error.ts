import type {
  SkillError as Declared,
  SkillErrorOptions,
  SkillValidationError as DeclaredValidation,
} from '../../../types/index.d.ts';

const KEY = Symbol.for('skillhost.SkillError');

/** The worker and the package that skills import are separate bundles, but `instanceof` needs a single class. */
export const SkillError: typeof Declared = ((globalThis as { [KEY]?: typeof Declared })[KEY] ??=
  class SkillError extends Error {
    override name = 'SkillError';
    readonly code: string;
    readonly retryable: boolean;

    constructor(message: string, code?: string | SkillErrorOptions, retryable = false) {
      const options = typeof code === 'object' && code !== null ? code : { code };
      super(message, options);
      this.code = options.code ?? 'EXEC_FAILED';
      this.retryable = options.retryable ?? retryable;
    }
  });

const VALIDATION_KEY = Symbol.for('skillhost.SkillValidationError');

export const SkillValidationError: typeof DeclaredValidation = ((
  globalThis as { [VALIDATION_KEY]?: typeof DeclaredValidation }
)[VALIDATION_KEY] ??= class SkillValidationError extends SkillError {
  override name = 'SkillValidationError';
  readonly problems: string[];

  constructor(problems: string | readonly string[]) {
    super([problems].flat().join('; '));
    this.problems = [problems].flat();
  }
});
