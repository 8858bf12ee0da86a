export { SkillError } from './skill-error.ts';
