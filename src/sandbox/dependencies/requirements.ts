import { hash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { Failure, messageOf } from '../../core/errors.ts';
import { isJsonObject, parseJson, stringifyJson } from '../../core/json.ts';
import { decodeText } from '../../skill/document.ts';
import type { Language, Skill } from '../../skill/skill.ts';

/** The packages that one skill declares for one language. */
export interface Requirements {
  language: Language;
  /** The manifest's `dependencies:`. These are installed only if the runtime does not already have them. */
  listed: string[];
  /** For Python, the lines of a requirements file. For Node, one item: the text of a package.json. */
  declared: string[];
  /** The skill's files that the declarations refer to, such as a bundled wheel, and the lock file. */
  files: Map<string, Buffer>;
}

export class InvalidRequirementsError extends Failure {
  constructor(file: string, cause: unknown) {
    super('UNAVAILABLE', `The dependencies in ${file} cannot be read: ${messageOf(cause)}`);
  }
}

/** Returns undefined if the skill declares no packages for this language. */
export async function readRequirements(skill: Skill, language: Language): Promise<Requirements | undefined> {
  const skillFiles = skill.source.files;
  const read = async (file: string): Promise<Buffer> => readFile(join(await skill.source.snapshot(), file));
  const declared: string[] = [];
  for (const file of skillFiles) {
    const parse = parserFor(file, language);
    if (!parse) continue;
    const content = await read(file);
    try {
      declared.push(...(await parse(content)));
    } catch (error) {
      throw new InvalidRequirementsError(file, error);
    }
  }
  const listed = languageOfListed(skill) === language ? skill.dependencies : [];
  if (declared.length + listed.length === 0) return undefined;

  const files = new Map<string, Buffer>();
  const referenced = new Set(referencedFiles([...declared, ...listed], '.', skillFiles));
  if (language === 'node' && skillFiles.includes('package-lock.json')) referenced.add('package-lock.json');
  for (const file of referenced) {
    const content = await read(file);
    files.set(file, content);
    // A requirements file may include another.
    if (/\.(txt|in)$/.test(file))
      for (const next of referencedFiles([content.toString()], posix.dirname(file), skillFiles))
        referenced.add(next);
  }
  return { language, listed: sortedUnique(listed), declared: sortedUnique(declared), files };
}

/** Skills with the same requirements get the same digest, so they share one environment. */
export function requirementsDigest({ listed, declared, files }: Requirements, runtime: string): string {
  const contents = [...files].map(([path, content]) => `${path} ${hash('sha256', content)}`).sort();
  return hash('sha256', JSON.stringify([runtime, listed, declared, contents])).slice(0, 32);
}

type Parser = (content: Buffer) => string[] | Promise<string[]>;

function parserFor(file: string, language: Language): Parser | undefined {
  if (language === 'node')
    return file === 'package.json' ? (content) => parsePackageJson(decodeText(content)) : undefined;
  if (file === 'requirements.txt' || file === 'scripts/requirements.txt')
    return (content) => parseRequirementsFile(decodeText(content));
  // Python source may use any encoding, so do not validate it. The metadata block is ASCII.
  return /\.py$|^scripts\/[^.]+$/.test(file)
    ? (content) => parseInlineMetadata(content.toString())
    : undefined;
}

function languageOfListed({ kind, implementation, validator, source }: Skill): Language {
  if (implementation.entry) return implementation.entry.language;
  if (!kind.runsScripts) return validator?.language ?? 'python';
  const has = (pattern: RegExp): boolean => source.files.some((file) => pattern.test(file));
  return has(/\.[cm]?[jt]s$/) && !has(/\.py$/) ? 'node' : 'python';
}

/** Returns every word that could be a path, regardless of the surrounding syntax. */
export function possiblePaths(texts: readonly string[]): string[] {
  const words = texts.flatMap((text) => [text, ...text.split(/[\s"'=;[#]+|(?=file:)/)]);
  return words.map((word) => word.replace(/^file:(\/\/)?/, '')).filter(Boolean);
}

function referencedFiles(texts: readonly string[], folder: string, skillFiles: readonly string[]): string[] {
  const paths = possiblePaths(texts).map((word) => posix.join(folder, word).replace(/\/$/, ''));
  return skillFiles.filter((file) =>
    paths.some((path) => path === '.' || path === file || file.startsWith(`${path}/`)),
  );
}

/** Drops comments and whitespace, so that editing them does not create a new environment. */
function parseRequirementsFile(text: string): string[] {
  return text
    .replaceAll('\\\n', '')
    .split('\n')
    .map((line) => line.replace(/(^|\s)#.*/, '').trim())
    .map((line) => line.replace(/^(-e|--editable)[ =]\s*/, ''))
    .filter(Boolean);
}

/** Returns the `dependencies` from a script's inline metadata (PEP 723). */
async function parseInlineMetadata(source: string): Promise<string[]> {
  const lines = source.replace(/^\uFEFF/, '').split(/\r?\n/);
  const start = lines.indexOf('# /// script') + 1;
  if (start === 0) return [];
  const commentLines = lines.slice(start).findIndex((line) => !/^#( |$)/.test(line));
  const block = lines.slice(start, commentLines === -1 ? undefined : start + commentLines);
  const end = block.lastIndexOf('# ///');
  // PEP 723 says to ignore an unclosed block.
  if (end === -1) return [];
  const { parse } = await import('smol-toml');
  const toml = block.slice(0, end).map((line) => line.slice(2));
  const { dependencies = [] } = parse(toml.join('\n'));
  if (Array.isArray(dependencies) && dependencies.every((each) => typeof each === 'string'))
    return dependencies;
  throw new Error('dependencies must be a list of strings');
}

/** Keeps only the fields that select packages, so that editing others does not create a new environment. */
function parsePackageJson(text: string): string[] {
  const manifest = parseJson(text);
  if (!isJsonObject(manifest)) throw new Error('the top-level value must be an object');
  const [dependencies, optionalDependencies] = [manifest.dependencies, manifest.optionalDependencies].map(
    (listed) =>
      // The worker provides `skillhost` itself.
      Object.entries(isJsonObject(listed) ? listed : {})
        .filter(([name]) => name !== 'skillhost')
        .sort(),
  );
  if (!dependencies?.length && !optionalDependencies?.length) return [];
  return [
    stringifyJson({
      dependencies: Object.fromEntries(dependencies ?? []),
      optionalDependencies: Object.fromEntries(optionalDependencies ?? []),
      overrides: manifest.overrides,
    }),
  ];
}

function sortedUnique(lines: readonly string[]): string[] {
  return [...new Set(lines)].sort();
}
