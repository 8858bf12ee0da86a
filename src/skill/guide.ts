import { isUtf8 } from 'node:buffer';
import { basename, join } from 'node:path';
import { isJsonObject } from '../core/json.ts';
import type { SkillFiles } from './folder/skill-files.ts';
import { splitVersion, toVersion } from './identity.ts';
import { proseOf, splitWords } from './manifest/fields.ts';
import type { Manifest } from './manifest/manifest.ts';
import type { Document } from './text/document.ts';
import { Value } from './text/value.ts';
import { parseYamlDocument } from './text/yaml.ts';

/** A SKILL.md file. */
export interface Guide {
  declared: Pick<Manifest, 'name' | 'description' | 'version' | 'tags'>;
  body: string;
}

const FRONT_MATTER = /^(\s*)---[ \t]*\n((?:.*\n)*?)(?:---+|\.\.\.)[ \t]*(?:\n|$)/;
const SPECIFIED_KEYS = ['name', 'description', 'license', 'compatibility', 'metadata', 'allowed-tools'];
const SPECIFIED_NAME = /^(?=.{1,64}$)[\p{Ll}\p{Lo}\d]+(?:-[\p{Ll}\p{Lo}\d]+)*$/u;
const SPECIFIED_LENGTHS = { description: 1024, compatibility: 500 };

/** Most published SKILL.md files depart from the Agent Skills specification somewhere, so departures only warn. */
export function readGuide(files: SkillFiles, path: string): Guide | undefined {
  const source = files.text(path, mendStrayBytes(files, path));
  if (source === undefined) return undefined;
  if (!source.trim()) return files.problem('error', path, 'the file is empty');
  const { yaml, body } = splitGuide(source);
  const warn = (message: string, at?: Value): undefined => files.problem('warning', path, message, at?.line);
  if (yaml === undefined) {
    warn('there is no front matter between --- lines, so the folder gives the name');
    return { declared: { description: firstParagraph(body) }, body };
  }
  const file = join(files.folder, path);
  const parsed = Value.read(file, files.report, () => parseYamlDocument(yaml), 'warning');
  const front = isJsonObject(parsed?.json) ? parsed : Value.read(file, files.report, () => byLines(yaml));
  if (!front) return undefined;

  const either = (key: string): Value => (front.at(key).isAbsent ? front.at('metadata', key) : front.at(key));
  const name = front.at('name').text?.trim();
  const description = front.at('description').items.map(proseOf).join(' ').trim();
  const version = toVersion(either('version').text);
  if (!version && !either('version').isAbsent)
    warn('the version is not like 1.2.0, and is ignored', either('version'));
  if (!description) warn('there is no description, so the first paragraph stands in');
  for (const [message, at] of departures(front, name, files.folder)) warn(message, at);
  const tags = either('tags').items.flatMap((item) => splitWords(item.text ?? ''));
  return { declared: { name, description: description || firstParagraph(body), version, tags }, body };
}

/** `yaml` keeps the lines above it, as blank ones, so that its line numbers are the file's. */
export function splitGuide(source: string): { yaml?: string; body: string } {
  const match = FRONT_MATTER.exec(source);
  if (!match) return { body: source.trim() };
  return {
    yaml: `${match[1]?.replace(/[^\n]/g, '')}\n${match[2]}`,
    body: source.slice(match[0].length).trim(),
  };
}

/** One Windows quotation mark should not cost a collection a skill. UTF-16, with its zeros, is past mending. */
function mendStrayBytes(files: SkillFiles, path: string): Buffer | undefined {
  const content = files.contents.get(path);
  if (!content || isUtf8(content) || content.includes(0)) return content;
  files.problem('warning', path, 'some characters are not UTF-8, and are lost; save the file as UTF-8');
  return Buffer.from(content.toString());
}

function* departures(front: Value, name: string | undefined, folder: string): Generator<[string, Value]> {
  const at = front.at('name');
  if (!name) yield ['there is no name, so the folder gives it', at];
  else if (!SPECIFIED_NAME.test(name))
    yield ['the name should be at most 64 lowercase letters, digits and single hyphens', at];
  if (name && name !== basename(folder) && name !== basename(splitVersion(folder).stem))
    yield [`the name "${name.slice(0, 80)}" differs from the folder's`, at];
  for (const [key, length] of Object.entries(SPECIFIED_LENGTHS))
    if ([...(front.at(key).text ?? '')].length > length)
      yield [`${key} is longer than ${length} characters`, front.at(key)];
  const extra = front.keys.filter((key) => !SPECIFIED_KEYS.includes(key));
  if (extra[0] !== undefined)
    yield [
      `keys that the Agent Skills format does not have: ${extra.slice(0, 20).join(', ')}`,
      front.at(extra[0]),
    ];
}

/** Front matter that is not YAML: each unindented `key:` takes the text up to the next. */
function byLines(yaml: string): Document {
  const entries = [...yaml.matchAll(/^([\w-]+):(.*(?:\n(?![\w-]+:).*)*)/gm)].map(
    ([, key = '', value = '']) => [
      key,
      value
        .replace(/\s+/g, ' ')
        .trim()
        .replace(/^[|>][-+]? /, '')
        .replace(/^(["'])(.*)\1$/, '$2'),
    ],
  );
  return {
    value: Object.fromEntries(entries) as Record<string, string>,
    lineOf: () => 1,
    spellingOf: () => undefined,
  };
}

function firstParagraph(body: string): string {
  const paragraphs = body.replace(/^#+ .*$/gm, '').split(/\n\s*\n/);
  const first = paragraphs.find((paragraph) => paragraph.trim()) ?? body.replace(/^#+ /, '');
  return first.replace(/\s+/g, ' ').trim().slice(0, SPECIFIED_LENGTHS.description);
}
