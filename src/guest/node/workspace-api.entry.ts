// What `import … from 'skillhost'` gives in a workspace.
export { SkillError } from './skill-error.ts';
export { skills } from './workspace-client.ts';
