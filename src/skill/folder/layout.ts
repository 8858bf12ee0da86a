import type { Dirent } from 'node:fs';

// In each list, the first that exists counts.
export const MANIFEST_FILES = ['skill.yaml', 'skill.yml'];
export const GUIDE_FILES = ['SKILL.md', 'skill.md', 'Skill.md', 'SKILL.MD'];
export const WORKFLOW_FILES = ['workflow.yaml', 'workflow.yml', 'workflow.json'];
export const HANDLER_FILES = ['exec.ts', 'exec.mts', 'exec.js', 'exec.mjs', 'exec.cjs', 'exec.py'];
export const VALIDATOR_FILES = HANDLER_FILES.map((name) => name.replace('exec', 'validator'));
export const DEFINING_FILES = [...MANIFEST_FILES, ...GUIDE_FILES, ...WORKFLOW_FILES];

/** What tools and editors leave in a folder. It is no part of a skill, and holds no skills. */
const LITTER =
  /^(?:\.(?:git|hg|svn|venv|skillhost|DS_Store|(?:mypy|pytest|ruff)_cache)|node_modules|__pycache__|__MACOSX|Thumbs\.db|\.[#_].*|#.*#|.*~|\..*\.sw[a-px]|.*___jb_(?:tmp|old)___)$/s;

export function isLitter(name: string): boolean {
  return LITTER.test(name);
}

function holdsFile(entries: readonly Dirent[], names: readonly string[]): boolean {
  return entries.some((entry) => entry.isFile() && names.includes(entry.name));
}

/** A Python environment under any name, or the data folder of any service. */
export function holdsNoSkills(entries: readonly Dirent[]): boolean {
  return holdsFile(entries, ['pyvenv.cfg', 'skillhost.db']);
}

export function isSkillFolder(entries: readonly Dirent[]): boolean {
  return holdsFile(entries, DEFINING_FILES);
}

/**
 * Whether a folder inside a skill is listed as a skill too, and whether its files stay the outer skill's.
 * An Agent Skill may point at the SKILL.md files below it, and a workflow file down there is only a resource.
 */
export function nesting(
  outer: readonly Dirent[],
  inner: readonly Dirent[],
): 'resource' | 'shared' | 'separate' {
  if (holdsFile(inner, MANIFEST_FILES)) return 'separate';
  const isInGuide = holdsFile(outer, GUIDE_FILES);
  if (holdsFile(inner, GUIDE_FILES))
    return isInGuide && !holdsFile(inner, HANDLER_FILES) ? 'shared' : 'separate';
  return !isInGuide && holdsFile(inner, WORKFLOW_FILES) && holdsFile(outer, WORKFLOW_FILES)
    ? 'separate'
    : 'resource';
}
