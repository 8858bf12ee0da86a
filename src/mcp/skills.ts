import { subtle } from 'node:crypto';
import type { ServerContext } from '@modelcontextprotocol/server';
import {
  DIRECTORY_MIME_TYPE,
  SKILL_LIMITS,
  SkillCatalogError,
  type Skill as SkillEntry,
  skillEntry,
  type SkillSource,
} from '@modelcontextprotocol/server/ext/skills';
import type { CatalogView } from '../catalog/view.ts';
import { isJsonObject, type Json, stringifyJson } from '../core/json.ts';
import { objectOf } from '../schema/keywords.ts';
import { shorten } from '../schema/values.ts';
import { splitFrontMatter } from '../skill/declaration.ts';
import { decodeText, type Document, TextError } from '../skill/document.ts';
import { publicFiles, type Skill } from '../skill/skill.ts';
import { parseYamlDocument } from '../skill/yaml.ts';
import { readPublicFile } from '../tools/results.ts';
import { MCP_LIMITS } from './limits.ts';
import { paginate } from './request.ts';
import { asResource, mimeTypeOf } from './results.ts';

const SKILL_MD = 'SKILL.md';
const MAX_DESCRIPTION_CHARS = 1024;
/** When frontmatter is corrected, each extra key is checked with a separate parse. */
const MAX_EXTRA_KEYS = 50;

/** Provides the MCP Skills extension with the `SKILL.md` skills that the caller may see. */
export function skillSource(viewOf: (context: ServerContext) => CatalogView): SkillSource {
  const visibleSkills = (context: ServerContext): Skill[] =>
    viewOf(context).skills.filter(({ source }) => source.skillMdBody !== undefined);

  return {
    async list({ cursor }, context) {
      const { page, nextCursor } = paginate(visibleSkills(context), cursor, MCP_LIMITS.skillsPerPage);
      const skills = [];
      for (const skill of page) skills.push(await entryOf(skill));
      return { skills, nextCursor };
    },

    async get(uri, context) {
      const found = resolveUri(visibleSkills(context), uri);
      return found?.path === SKILL_MD ? entryOf(found.skill) : undefined;
    },

    async read(uri, context) {
      const found = resolveUri(visibleSkills(context), uri);
      const bytes = found && (await readServedFile(found.skill, found.path));
      return bytes && asResource(found.path, bytes);
    },

    readDirectory(uri, _page, context) {
      const found = resolveUri(visibleSkills(context), uri);
      if (!found) return Promise.resolve(undefined);
      const prefix = found.path && `${found.path}/`;
      const descendants = servedPaths(found.skill).filter((path) => path.startsWith(prefix));
      const children = new Map(
        descendants.map((path) => {
          const [name = '', nested] = path.slice(prefix.length).split('/');
          const mimeType = nested === undefined ? mimeTypeOf(name) : DIRECTORY_MIME_TYPE;
          return [name, { uri: uriOf(found.skill, prefix + name), name, mimeType }];
        }),
      );
      return Promise.resolve(children.size > 0 ? { resources: [...children.values()] } : undefined);
    },

    listResources: (context) =>
      Promise.resolve(
        visibleSkills(context)
          .slice(0, MCP_LIMITS.listedResources)
          .map((skill) => ({
            uri: uriOf(skill, SKILL_MD),
            name: specName(skill),
            description: skill.description,
            mimeType: 'text/markdown',
          })),
      ),
  };
}

const entryCache = new WeakMap<Skill, SkillEntry>();

/** Returns a skill's frontmatter and file digests. Clients use the digests to verify the files that they read. */
export async function entryOf(skill: Skill): Promise<SkillEntry> {
  let entry = entryCache.get(skill);
  if (!entry) {
    const { frontmatter } = await servedSkillMd(skill);
    entry = { uri: uriOf(skill, SKILL_MD), frontmatter, resources: await fileDigests(skill) };
    entryCache.set(skill, entry);
  }
  return entry;
}

async function fileDigests(skill: Skill): Promise<SkillEntry['resources']> {
  const paths = servedPaths(skill);
  if (paths.length > SKILL_LIMITS.files) return 'dynamic';
  const resources = [];
  let totalBytes = 0;
  for (const path of paths) {
    const bytes = (await readServedFile(skill, path)) as Buffer;
    if ((totalBytes += bytes.length) > SKILL_LIMITS.bytes) return 'dynamic';
    const digest = `sha256:${Buffer.from(await subtle.digest('SHA-256', bytes)).toString('hex')}`;
    resources.push({ uri: uriOf(skill, path), digest, size: bytes.length });
  }
  return resources;
}

/** Converts a skill id to the closest name that the Agent Skills specification allows. */
function specName({ id }: Skill): string {
  return id.toLowerCase().split(/[_-]+/).filter(Boolean).join('-') || 'skill';
}

/** The folder must be named after the skill. If the id is not a valid name, it is added as a prefix to avoid collisions. */
function uriOf(skill: Skill, path: string): string {
  const folder = specName(skill) === skill.id ? skill.id : `_/${skill.id}/${specName(skill)}`;
  return `skill://${folder}/${path.split('/').map(encodeURIComponent).join('/')}`;
}

function resolveUri(skills: readonly Skill[], uri: string): { skill: Skill; path: string } | undefined {
  const [, prefixedId, plainId] = /^skill:\/\/(?:_\/([^/]+)|([^/]+))/.exec(uri) ?? [];
  const skill = skills.find(({ id }) => id === (prefixedId ?? plainId));
  const root = skill && uriOf(skill, '');
  if (!root || !`${uri}/`.startsWith(root)) return undefined;
  try {
    return { skill, path: decodeURIComponent(uri.slice(root.length)) };
  } catch {
    return undefined; // Invalid percent-encoding.
  }
}

/** Always includes `SKILL.md`, even if the file on disk has a different case. */
function servedPaths(skill: Skill): string[] {
  return [...new Set([SKILL_MD, ...publicFiles(skill)])];
}

async function readServedFile(skill: Skill, path: string): Promise<Buffer | undefined> {
  if (path === SKILL_MD) return (await servedSkillMd(skill)).bytes;
  return publicFiles(skill).includes(path) ? readPublicFile(skill, path) : undefined;
}

interface SkillMd {
  bytes: Buffer;
  frontmatter: SkillEntry['frontmatter'];
}

/**
 * Clients reject a skill that violates the specification, and most public skills do. For those, this builds valid
 * frontmatter that preserves as many keys as possible, so an invalid name does not cost a skill its `license` or
 * `disable-model-invocation`.
 */
async function servedSkillMd(skill: Skill): Promise<SkillMd> {
  const name = specName(skill);
  const file = publicFiles(skill).find((path) => path.toLowerCase() === SKILL_MD.toLowerCase());
  const bytes = file ? await readPublicFile(skill, file) : Buffer.alloc(0);
  const original = await parseIfValid(name, bytes);
  if (original) return original;

  const description = shorten(skill.description.trim() || name, MAX_DESCRIPTION_CHARS);
  const required = yamlLine('name', name) + yamlLine('description', description);
  let extra = '';
  for (const candidates of extraKeyCandidates(bytes))
    for (const line of candidates)
      if (await parseIfValid(name, buildSkillMd(required + line, ''))) {
        extra += line;
        break;
      }
  const body = skill.source.skillMdBody ?? '';
  const corrected = await parseIfValid(name, buildSkillMd(required + extra, body));
  return corrected ?? { bytes: buildSkillMd(required, body), frontmatter: { name, description } };
}

async function parseIfValid(name: string, bytes: Buffer): Promise<SkillMd | undefined> {
  try {
    return { bytes, frontmatter: (await skillEntry(name, { [SKILL_MD]: bytes })).frontmatter };
  } catch (error) {
    if (error instanceof SkillCatalogError) return undefined;
    throw error;
  }
}

/** Returns two candidate lines for each extra key: one with the original value, and one with it converted to strings. */
function extraKeyCandidates(bytes: Buffer): string[][] {
  try {
    const document = parseYamlDocument(splitFrontMatter(decodeText(bytes)).yaml ?? '');
    return Object.entries(objectOf(document.value))
      .filter(([key]) => key !== 'name' && key !== 'description')
      .slice(0, MAX_EXTRA_KEYS)
      .map(([key, value]) => [yamlLine(key, value), yamlLine(key, toStrings(document, key, value))]);
  } catch (error) {
    if (error instanceof TextError) return [];
    throw error;
  }
}

/** The specification requires strings in places where authors often write numbers, lists or maps, such as `metadata`. */
function toStrings(document: Document, key: string, value: Json): Json {
  const text = (item: Json, ...subpath: string[]): string =>
    typeof item === 'string' ? item : (document.spellingOf([key, ...subpath]) ?? stringifyJson(item));
  if (!isJsonObject(value)) return text(value);
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, text(item, name)]));
}

function yamlLine(key: string, value: Json): string {
  return `${/^[a-z][\w-]*$/i.test(key) ? key : stringifyJson(key)}: ${stringifyJson(value)}\n`;
}

function buildSkillMd(frontmatter: string, body: string): Buffer {
  return Buffer.from(`---\n${frontmatter}---\n\n${body}\n`);
}
