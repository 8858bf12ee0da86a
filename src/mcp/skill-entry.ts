import { subtle } from 'node:crypto';
import { SKILL_LIMITS, type Skill as Entry } from '@modelcontextprotocol/server/ext/skills';
import type { Skill } from '../skill/definition.ts';
import { publicFiles } from '../skill/scripts.ts';
import { readPublicFile } from '../tools/skill-files.ts';
import { GUIDE, servedGuide } from './served-guide.ts';

/** The nearest name that the Agent Skills specification allows. */
export function specName({ id }: Skill): string {
  return id.toLowerCase().split(/[_-]+/).filter(Boolean).join('-') || 'skill';
}

/** A skill's folder must have its name. An id that is no such name goes before it, to keep the two apart. */
export function uriOf(skill: Skill, path: string): string {
  const folder = specName(skill) === skill.id ? skill.id : `_/${skill.id}/${specName(skill)}`;
  return `skill://${folder}/${path.split('/').map(encodeURIComponent).join('/')}`;
}

export function locate(skills: readonly Skill[], uri: string): { skill: Skill; path: string } | undefined {
  const [, renamed, plain] = /^skill:\/\/(?:_\/([^/]+)|([^/]+))/.exec(uri) ?? [];
  const skill = skills.find(({ id }) => id === (renamed ?? plain));
  const root = skill && uriOf(skill, '');
  if (!root || !`${uri}/`.startsWith(root)) return undefined;
  try {
    return { skill, path: decodeURIComponent(uri.slice(root.length)) };
  } catch {
    return undefined; // A stray percent sign.
  }
}

/** Every skill is served with a `SKILL.md`, however its own is spelled. */
export function servedPaths(skill: Skill): string[] {
  return [...new Set([GUIDE, ...publicFiles(skill)])];
}

export async function readFileOf(skill: Skill, path: string): Promise<Buffer | undefined> {
  if (path === GUIDE) return (await servedGuide(skill, specName(skill))).bytes;
  return publicFiles(skill).includes(path) ? readPublicFile(skill, path) : undefined;
}

const entries = new WeakMap<Skill, Entry>();

/** A skill's frontmatter, and the digest of each file, by which a client checks what it reads. */
export async function entryOf(skill: Skill): Promise<Entry> {
  let entry = entries.get(skill);
  if (!entry) {
    const { frontmatter } = await servedGuide(skill, specName(skill));
    entries.set(
      skill,
      (entry = { uri: uriOf(skill, GUIDE), frontmatter, resources: await digestsOf(skill) }),
    );
  }
  return entry;
}

async function digestsOf(skill: Skill): Promise<Entry['resources']> {
  const paths = servedPaths(skill);
  if (paths.length > SKILL_LIMITS.files) return 'dynamic';
  const resources = [];
  let total = 0;
  for (const path of paths) {
    const bytes = (await readFileOf(skill, path)) as Buffer;
    if ((total += bytes.length) > SKILL_LIMITS.bytes) return 'dynamic';
    const digest = `sha256:${Buffer.from(await subtle.digest('SHA-256', bytes)).toString('hex')}`;
    resources.push({ uri: uriOf(skill, path), digest, size: bytes.length });
  }
  return resources;
}
