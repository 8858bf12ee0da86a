export { SkillError, SkillValidationError } from './skill-error.ts';
