import { isUtf8 } from 'node:buffer';
import { readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { JsonPath } from '../core/arguments.ts';
import { isJsonObject } from '../core/json.ts';
import { decodeText, type Document, parseJsonDocument, Report, Value } from './document.ts';
import { proseOf, splitWords } from './fields.ts';
import { MANIFEST_FILES, SKILL_MD_FILES, type SkillFiles, WORKFLOW_FILES } from './folder.ts';
import { splitVersion, toVersion } from './identity.ts';
import { type Manifest, manifestField } from './manifest.ts';
import type { Skill } from './skill.ts';
import { parseYamlDocument } from './yaml.ts';

/** What the defining files of a folder say together. `skill.yaml` overrides the others, key by key. */
export interface Declaration {
  manifest: Manifest;
  /** The first of `skill.yaml`, `SKILL.md` and a workflow file. */
  file: string;
  /** The top of that file, unless it is `SKILL.md`. */
  top?: Value;
  guide?: Guide;
  /** The top of the file that holds the steps. */
  flow?: Value;
}

export function readDeclaration(files: SkillFiles): Declaration | undefined {
  const manifestFile = files.only(MANIFEST_FILES);
  const guideFile = files.first(SKILL_MD_FILES);
  // Beside a SKILL.md alone, a workflow file is some other tool's.
  const flowFile = guideFile && !manifestFile ? undefined : files.only(WORKFLOW_FILES);
  const file = manifestFile ?? guideFile ?? flowFile;
  if (!file) return files.problem('error', '', 'the folder has no skill.yaml, SKILL.md or workflow file');

  const guide = guideFile ? readGuide(files, guideFile) : undefined;
  const own = manifestFile ? files.data(manifestFile) : undefined;
  const flowTop = flowFile ? files.data(flowFile) : undefined;
  if (files.report.failed) return undefined;
  // A manifest of nothing but comments adds nothing to a SKILL.md; alone, it is a file that is half written.
  const [fromOwn, fromFlow] = [guide && own?.isAbsent ? undefined : own, flowTop].map(
    (top) => top && manifestField.read(top),
  );
  const manifest = { ...guide?.declared, ...fromFlow, ...fromOwn };
  if (fromOwn?.steps && flowTop)
    fromOwn.steps.report('error', `the steps are in ${flowFile} too; keep one of the two`);
  if ((own && !guide && !fromOwn) || (flowTop && !fromFlow)) return undefined;
  return { manifest, file, top: own ?? flowTop, guide, flow: flowTop ?? (manifest.steps && own) };
}

/** Gives the line in `source.manifest` of the deepest part of a path that exists. `input_schema` finds `parameters` too. */
export async function manifestLines(skill: Skill): Promise<(path: JsonPath) => number> {
  const { manifest } = skill.source;
  const content = await readFile(join(await skill.source.snapshot(), manifest));
  const parse = manifest.endsWith('.json') ? parseJsonDocument : parseYamlDocument;
  const top = Value.read(manifest, new Report(), () => {
    const text = decodeText(content);
    return parse(SKILL_MD_FILES.includes(manifest) ? (splitFrontMatter(text).yaml ?? '') : text);
  });
  return (path) => {
    const isRenamed = path[0] === 'input_schema' && top?.at('input_schema').isAbsent;
    return top?.at(...(isRenamed ? path.with(0, 'parameters') : path)).line ?? 1;
  };
}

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
  const { yaml, body } = splitFrontMatter(source);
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
export function splitFrontMatter(source: string): { yaml?: string; body: string } {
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
