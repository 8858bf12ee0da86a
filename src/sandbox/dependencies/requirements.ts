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
  /** For Python, the lines of a requirements file, in order. For Node, one item: the text of a package.json. */
  declared: string[];
  /** The skill's files that the declarations refer to, such as a bundled wheel, and npm's own files. */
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
    const parse = parserFor(file, language, skillFiles);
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
  if (language === 'node') for (const file of NPM_FILES) if (skillFiles.includes(file)) referenced.add(file);
  for (const file of referenced) {
    const content = await read(file);
    files.set(file, content);
    // A requirements file may include another, and name a wheel by its path from the skill's folder.
    if (DECLARATION_FILE.test(file))
      for (const folder of [posix.dirname(file), '.'])
        for (const next of referencedFiles([content.toString()], folder, skillFiles)) referenced.add(next);
  }
  return { language, listed: sortedUnique(listed), declared, files };
}

const NPM_FILES = ['package-lock.json', 'npm-shrinkwrap.json', '.npmrc'];
const DECLARATION_FILE = /\.(txt|in)$|^\.npmrc$/;

/** All text in which the skill may name a path, a URL or a variable for the installer. */
export function declarationsOf({ declared, listed, files }: Requirements): string[] {
  const nested = [...files].filter(([file]) => DECLARATION_FILE.test(file));
  return [...declared, ...listed, ...nested.map(([, content]) => content.toString())];
}

/** Skills with the same requirements get the same digest, so they share one environment. */
export function requirementsDigest({ listed, declared, files }: Requirements, runtime: string): string {
  const contents = [...files].map(([path, content]) => `${path} ${hash('sha256', content)}`).sort();
  // The order of pip's options matters: `--index-url` discards the extra indexes before it.
  const options = declared.filter((line) => line.startsWith('-'));
  const lines = [...options, ...sortedUnique(declared.filter((line) => !line.startsWith('-')))];
  return hash('sha256', JSON.stringify([runtime, listed, lines, contents])).slice(0, 32);
}

type Parser = (content: Buffer) => string[] | Promise<string[]>;

const REQUIREMENTS_FILES = ['requirements.txt', 'scripts/requirements.txt'];

function parserFor(file: string, language: Language, skillFiles: readonly string[]): Parser | undefined {
  if (language === 'node')
    return file === 'package.json' ? (content) => parsePackageJson(decodeText(content)) : undefined;
  if (REQUIREMENTS_FILES.includes(file))
    return (content) =>
      parseRequirementsFile(decodeRequirements(content)).map((line) => relativeTo(file, line, skillFiles));
  // Next to a `pyproject.toml`, a requirements file is usually its locked form.
  if (file === 'pyproject.toml' && !REQUIREMENTS_FILES.some((name) => skillFiles.includes(name)))
    return (content) => parsePyproject(decodeText(content));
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

/** `pip freeze > requirements.txt` writes UTF-16 in PowerShell, and pip reads that. */
function decodeRequirements(content: Buffer): string {
  const isUtf16 = content[0] === 0xff && content[1] === 0xfe;
  return decodeText(isUtf16 ? Buffer.from(content.toString('utf16le')) : content);
}

/** pip looks for nested files and folders of wheels next to the file that names them. */
function relativeTo(file: string, line: string, skillFiles: readonly string[]): string {
  const [, option, written] =
    /^(-[rcf]|--requirement|--constraint|--find-links)[ =]*([^/ ].*)$/.exec(line) ?? [];
  if (!written || !file.includes('/')) return line;
  const path = posix.join(posix.dirname(file), written);
  return referencedFiles([path], '.', skillFiles).length > 0 ? `${option} ${path}` : line;
}

/** Drops comments and whitespace, so that editing them does not create a new environment. */
function parseRequirementsFile(text: string): string[] {
  return text
    .replace(/^[ \t]*#.*/gm, '')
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
  return asRequirements(parse(toml.join('\n')).dependencies);
}

interface Pyproject {
  project?: { dependencies?: unknown; dynamic?: string[] };
  tool?: { poetry?: { dependencies?: unknown } };
}

/** Where only the build backend knows the dependencies, pip installs the project itself. */
async function parsePyproject(text: string): Promise<string[]> {
  const { parse } = await import('smol-toml');
  const { project, tool } = parse(text) as Pyproject;
  const isDynamic = project ? project.dynamic?.includes('dependencies') : tool?.poetry?.dependencies;
  return isDynamic ? ['.'] : asRequirements(project?.dependencies);
}

function asRequirements(dependencies: unknown = []): string[] {
  if (Array.isArray(dependencies) && dependencies.every((each) => typeof each === 'string'))
    return dependencies;
  throw new Error('dependencies must be a list of strings');
}

/** Keeps only the fields that select packages, so that editing others does not create a new environment. */
function parsePackageJson(text: string): string[] {
  const manifest = parseJson(text);
  if (!isJsonObject(manifest)) throw new Error('the top-level value must be an object');
  const [dependencies, optionalDependencies, peerDependencies] = [
    manifest.dependencies,
    manifest.optionalDependencies,
    manifest.peerDependencies,
  ].map((listed) => {
    // The worker provides `skillhost` itself.
    const entries = Object.entries(isJsonObject(listed) ? listed : {}).filter(
      ([name]) => name !== 'skillhost',
    );
    return entries.length > 0 ? Object.fromEntries(entries.sort()) : undefined;
  });
  if (!dependencies && !optionalDependencies && !peerDependencies) return [];
  return [
    stringifyJson({
      dependencies: dependencies ?? {},
      optionalDependencies: optionalDependencies ?? {},
      overrides: manifest.overrides,
      peerDependencies,
      peerDependenciesMeta: peerDependencies && manifest.peerDependenciesMeta,
    }),
  ];
}

function sortedUnique(lines: readonly string[]): string[] {
  return [...new Set(lines)].sort();
}
