import { skillEntry, SkillCatalogError, type Skill as Entry } from '@modelcontextprotocol/server/ext/skills';
import { isJsonObject, stringifyJson, type Json } from '../core/json.ts';
import type { Skill } from '../skill/definition.ts';
import { splitGuide } from '../skill/guide.ts';
import { objectOf } from '../skill/schema/keywords.ts';
import { shorten } from '../skill/schema/values.ts';
import { publicFiles } from '../skill/scripts.ts';
import { decodeText, TextError, type Document } from '../skill/text/document.ts';
import { parseYamlDocument } from '../skill/text/yaml.ts';
import { readPublicFile } from '../tools/skill-files.ts';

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
  const body = skill.source.guide ?? '';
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
    const document = parseYamlDocument(splitGuide(decodeText(bytes)).yaml ?? '');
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
