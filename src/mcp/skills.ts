import { subtle } from 'node:crypto';
import type { ServerContext } from '@modelcontextprotocol/server';
import {
  DIRECTORY_MIME_TYPE,
  type Skill as Entry,
  SKILL_LIMITS,
  SkillCatalogError,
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
import { pageAfter } from './request.ts';
import { asResource, mimeTypeOf } from './results.ts';

/** The `SKILL.md` skills that a caller may see, for the Skills extension. */
export function skillSource(viewOf: (context: ServerContext) => CatalogView): SkillSource {
  const guided = (context: ServerContext): Skill[] =>
    viewOf(context).skills.filter(({ source }) => source.skillMdBody !== undefined);

  return {
    async list({ cursor }, context) {
      const { page, nextCursor } = pageAfter(guided(context), cursor, MCP_LIMITS.skillsPerPage);
      const skills = [];
      for (const skill of page) skills.push(await entryOf(skill));
      return { skills, nextCursor };
    },

    async get(uri, context) {
      const found = locate(guided(context), uri);
      return found?.path === GUIDE ? entryOf(found.skill) : undefined;
    },

    async read(uri, context) {
      const found = locate(guided(context), uri);
      const bytes = found && (await readFileOf(found.skill, found.path));
      return bytes && asResource(found.path, bytes);
    },

    readDirectory(uri, _page, context) {
      const found = locate(guided(context), uri);
      if (!found) return Promise.resolve(undefined);
      const prefix = found.path && `${found.path}/`;
      const below = servedPaths(found.skill).filter((path) => path.startsWith(prefix));
      const children = new Map(
        below.map((path) => {
          const [name = '', deeper] = path.slice(prefix.length).split('/');
          const mimeType = deeper === undefined ? mimeTypeOf(name) : DIRECTORY_MIME_TYPE;
          return [name, { uri: uriOf(found.skill, prefix + name), name, mimeType }];
        }),
      );
      return Promise.resolve(children.size > 0 ? { resources: [...children.values()] } : undefined);
    },

    listResources: (context) =>
      Promise.resolve(
        guided(context)
          .slice(0, MCP_LIMITS.listedResources)
          .map((skill) => ({
            uri: uriOf(skill, GUIDE),
            name: specName(skill),
            description: skill.description,
            mimeType: 'text/markdown',
          })),
      ),
  };
}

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

export const GUIDE = 'SKILL.md';
const DESCRIPTION_CHARS = 1024;
/** Each costs a parse. */
const MOST_KEYS = 50;

interface Guide {
  bytes: Buffer;
  frontmatter: Entry['frontmatter'];
}

/**
 * Clients refuse a skill that breaks the specification, as most public ones do. Those get a frontmatter that keeps
 * it, with each other key that can stay: a licence, or `disable-model-invocation`, must not vanish over a name.
 */
export async function servedGuide(skill: Skill, name: string): Promise<Guide> {
  const file = publicFiles(skill).find((path) => path.toLowerCase() === GUIDE.toLowerCase());
  const bytes = file ? await readPublicFile(skill, file) : Buffer.alloc(0);
  const asWritten = await ifAccepted(name, bytes);
  if (asWritten) return asWritten;

  const description = shorten(skill.description.trim() || name, DESCRIPTION_CHARS);
  const head = lineOf('name', name) + lineOf('description', description);
  let others = '';
  for (const spellings of otherLines(bytes))
    for (const line of spellings)
      if (await ifAccepted(name, fileOf(head + line, ''))) {
        others += line;
        break;
      }
  const body = skill.source.skillMdBody ?? '';
  const whole = await ifAccepted(name, fileOf(head + others, body));
  return whole ?? { bytes: fileOf(head, body), frontmatter: { name, description } };
}

async function ifAccepted(name: string, bytes: Buffer): Promise<Guide | undefined> {
  try {
    return { bytes, frontmatter: (await skillEntry(name, { [GUIDE]: bytes })).frontmatter };
  } catch (error) {
    if (error instanceof SkillCatalogError) return undefined;
    throw error;
  }
}

/** Each other key as it was written, and then as text. */
function otherLines(bytes: Buffer): string[][] {
  try {
    const document = parseYamlDocument(splitFrontMatter(decodeText(bytes)).yaml ?? '');
    return Object.entries(objectOf(document.value))
      .filter(([key]) => key !== 'name' && key !== 'description')
      .slice(0, MOST_KEYS)
      .map(([key, value]) => [lineOf(key, value), lineOf(key, asText(document, key, value))]);
  } catch (error) {
    if (error instanceof TextError) return [];
    throw error;
  }
}

/** The specification wants text where people write a number, a list or a mapping, as under `metadata`. */
function asText(document: Document, key: string, value: Json): Json {
  const text = (item: Json, ...below: string[]): string =>
    typeof item === 'string' ? item : (document.spellingOf([key, ...below]) ?? stringifyJson(item));
  if (!isJsonObject(value)) return text(value);
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, text(item, name)]));
}

function lineOf(key: string, value: Json): string {
  return `${/^[a-z][\w-]*$/i.test(key) ? key : stringifyJson(key)}: ${stringifyJson(value)}\n`;
}

function fileOf(frontmatter: string, body: string): Buffer {
  return Buffer.from(`---\n${frontmatter}---\n\n${body}\n`);
}
