import { isUtf8 } from 'node:buffer';
import { readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { JsonPath } from '../core/arguments.ts';
import { isJsonObject } from '../core/json.ts';
import { headOf } from '../schema/values.ts';
import { decodeText, parseJsonDocument, Report, Value, type Document } from './document.ts';
import { proseOf, splitWords, type Field, type Fields, type FieldValues } from './fields.ts';
import { HANDLER_FILES, MANIFEST_FILES, SKILL_MD_FILES, WORKFLOW_FILES, type SkillFiles } from './folder.ts';
import { splitVersion, toVersion } from './identity.ts';
import type { Manifest } from './manifest.ts';
import type { Skill } from './skill.ts';
import { parseYamlDocument } from './yaml.ts';

/** The merged contents of a folder's defining files. `F` is the type of the manifest fields that a kind adds. */
export interface Declaration<F extends Fields = Record<never, never>> {
  /** `skill.yaml` overrides the workflow file, which overrides `SKILL.md`, key by key. */
  manifest: Manifest & FieldValues<F>;
  /** The path of the main defining file: the first that exists of `skill.yaml`, `SKILL.md` and a workflow file. */
  file: string;
  /** The root value of `skill.yaml`, or else of the workflow file. Undefined for a plain Agent Skill. */
  root?: Value;
  /** The root value of the workflow file. */
  workflowRoot?: Value;
  skillMd?: SkillMd;
  /** The path of the `exec.*` file. */
  handlerFile?: string;
}

interface SkillMd {
  frontMatter: Pick<Manifest, 'name' | 'description' | 'version' | 'tags'>;
  body: string;
}

export function readDeclaration(files: SkillFiles, manifestField: Field<Manifest>): Declaration | undefined {
  const manifestFile = files.only(MANIFEST_FILES);
  const skillMdFile = files.first(SKILL_MD_FILES);
  // In a folder with a SKILL.md and no skill.yaml, a workflow file belongs to some other tool.
  const workflowFile = skillMdFile && !manifestFile ? undefined : files.only(WORKFLOW_FILES);
  const file = manifestFile ?? skillMdFile ?? workflowFile;
  if (!file) return files.problem('error', '', 'the folder has no skill.yaml, SKILL.md or workflow file');

  const skillMd = skillMdFile ? readSkillMd(files, skillMdFile) : undefined;
  const manifestRoot = manifestFile ? files.data(manifestFile) : undefined;
  const workflowRoot = workflowFile ? files.data(workflowFile) : undefined;
  if (files.report.failed) return undefined;
  // A skill.yaml with only comments is harmless next to a SKILL.md. On its own, it is an incomplete file.
  const [fromManifest, fromWorkflow] = [
    skillMd && manifestRoot?.isAbsent ? undefined : manifestRoot,
    workflowRoot,
  ].map((root) => root && manifestField.read(root));
  if ((manifestRoot && !skillMd && !fromManifest) || (workflowRoot && !fromWorkflow)) return undefined;
  return {
    manifest: { ...skillMd?.frontMatter, ...fromWorkflow, ...fromManifest },
    file,
    root: manifestRoot ?? workflowRoot,
    workflowRoot,
    skillMd,
    handlerFile: files.only(HANDLER_FILES),
  };
}

/**
 * Returns a function that maps a path in the skill's defining file to a line number, using the deepest part
 * of the path that exists. `input_schema` also finds its alias `parameters`.
 */
export async function manifestLines(skill: Skill): Promise<(path: JsonPath) => number> {
  const { manifest } = skill.source;
  const content = await readFile(join(await skill.source.snapshot(), manifest));
  const parse = manifest.endsWith('.json') ? parseJsonDocument : parseYamlDocument;
  const root = Value.read(manifest, new Report(), () => {
    const text = decodeText(content);
    return parse(SKILL_MD_FILES.includes(manifest) ? (splitFrontMatter(text).yaml ?? '') : text);
  });
  return (path) => {
    const usesAlias = path[0] === 'input_schema' && root?.at('input_schema').isAbsent;
    return root?.at(...(usesAlias ? path.with(0, 'parameters') : path)).line ?? 1;
  };
}

const FRONT_MATTER = /^(\s*)---[ \t]*\n((?:.*\n)*?)(?:---+|\.\.\.)[ \t]*(?:\n|$)/;

/** Splits a SKILL.md file. `yaml` is padded with blank lines so that its line numbers match the file's. */
export function splitFrontMatter(source: string): { yaml?: string; body: string } {
  const match = FRONT_MATTER.exec(source);
  if (!match) return { body: source.trim() };
  return {
    yaml: `${match[1]?.replace(/[^\n]/g, '')}\n${match[2]}`,
    body: source.slice(match[0].length).trim(),
  };
}

// From the Agent Skills specification.
const SPEC_KEYS = ['name', 'description', 'license', 'compatibility', 'metadata', 'allowed-tools'];
const SPEC_NAME = /^(?=.{1,64}$)[\p{Ll}\p{Lo}\d]+(?:-[\p{Ll}\p{Lo}\d]+)*$/u;
const SPEC_MAX_LENGTHS = { description: 1024, compatibility: 500 };

/** Most published SKILL.md files deviate from the specification somewhere, so deviations are only warnings. */
function readSkillMd(files: SkillFiles, path: string): SkillMd | undefined {
  const source = files.text(path, replaceInvalidUtf8(files, path));
  if (source === undefined) return undefined;
  if (!source.trim()) return files.problem('error', path, 'the file is empty');
  const { yaml, body } = splitFrontMatter(source);
  const warn = (message: string, at?: Value): undefined => files.problem('warning', path, message, at?.line);
  if (yaml === undefined) {
    warn('there is no front matter between --- lines, so the folder name is used as the name');
    return { frontMatter: { description: firstParagraph(body) }, body };
  }
  const file = join(files.folder, path);
  const parsed = Value.read(file, files.report, () => files.parseYaml(yaml), 'warning');
  const front = isJsonObject(parsed?.json)
    ? parsed.reportWarnings()
    : Value.read(file, files.report, () => parseLineByLine(yaml));
  if (!front) return undefined;

  const keyOrMetadata = (key: string): Value =>
    front.at(key).isAbsent ? front.at('metadata', key) : front.at(key);
  const name = front.at('name').text?.trim();
  const description = front.at('description').items.map(proseOf).join(' ').trim();
  const versionValue = keyOrMetadata('version');
  const version = toVersion(versionValue.text);
  if (!version && !versionValue.isAbsent)
    warn('the version is ignored because it is not in the form 1.2.0', versionValue);
  if (!description) warn('there is no description, so the first paragraph is used');
  for (const [message, at] of specDeviations(front, name, files.folder)) warn(message, at);
  const tags = keyOrMetadata('tags').items.flatMap((item) => splitWords(item.text ?? ''));
  return { frontMatter: { name, description: description || firstParagraph(body), version, tags }, body };
}

/** One stray Windows-1252 character should not stop a skill from loading. UTF-16, which has NUL bytes, still fails. */
function replaceInvalidUtf8(files: SkillFiles, path: string): Buffer | undefined {
  const content = files.contents.get(path);
  if (!content || isUtf8(content) || content.includes(0)) return content;
  files.problem('warning', path, 'some characters are not UTF-8 and were replaced; save the file as UTF-8');
  return Buffer.from(content.toString());
}

function* specDeviations(front: Value, name: string | undefined, folder: string): Generator<[string, Value]> {
  const at = front.at('name');
  if (!name) yield ['there is no name, so the folder name is used', at];
  else if (!SPEC_NAME.test(name))
    yield ['the name should be at most 64 lowercase letters, digits and single hyphens', at];
  if (name && name !== basename(folder) && name !== basename(splitVersion(folder).stem))
    yield [`the name "${headOf(name, 80)}" differs from the folder name`, at];
  for (const [key, maxLength] of Object.entries(SPEC_MAX_LENGTHS))
    if ([...(front.at(key).text ?? '')].length > maxLength)
      yield [`${key} is longer than ${maxLength} characters`, front.at(key)];
  const extraKeys = front.keys.filter((key) => !SPEC_KEYS.includes(key));
  if (extraKeys[0] !== undefined)
    yield [
      `these keys are not part of the Agent Skills format: ${extraKeys.slice(0, 20).join(', ')}`,
      front.at(extraKeys[0]),
    ];
}

/** Parses front matter that is not valid YAML. The value of an unindented `key:` is all text up to the next one. */
function parseLineByLine(yaml: string): Document {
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
  return headOf(first.replace(/\s+/g, ' ').trim(), SPEC_MAX_LENGTHS.description);
}
