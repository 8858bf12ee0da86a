import { hash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { Failure, messageOf } from '../../core/errors.ts';
import { isJsonObject, parseJson, stringifyJson } from '../../core/json.ts';
import { decodeText } from '../../skill/document.ts';
import type { Language, Skill } from '../../skill/skill.ts';

/** What one skill declares for one language. */
export interface Requirements {
  language: Language;
  /** The manifest's `dependencies:`, which are fetched only if the runtime lacks them. */
  listed: string[];
  /** Lines of a requirements file, or the one text of a package.json. */
  declared: string[];
  /** The skill's own files that those name, such as a wheel beside them, and a lock file. */
  files: Map<string, Buffer>;
}

export class UnreadableDeclaration extends Failure {
  constructor(file: string, cause: unknown) {
    super('UNAVAILABLE', `The dependencies in ${file} cannot be read: ${messageOf(cause)}`);
  }
}

/** Nothing if the skill declares nothing. */
export async function readRequirements(skill: Skill, language: Language): Promise<Requirements | undefined> {
  const own = skill.source.files;
  const read = async (file: string): Promise<Buffer> => readFile(join(await skill.source.snapshot(), file));
  const declared: string[] = [];
  for (const file of own) {
    const parse = parserFor(file, language);
    if (!parse) continue;
    const content = await read(file);
    try {
      declared.push(...(await parse(content)));
    } catch (error) {
      throw new UnreadableDeclaration(file, error);
    }
  }
  const listed = languageOfListed(skill) === language ? skill.dependencies : [];
  if (declared.length + listed.length === 0) return undefined;

  const files = new Map<string, Buffer>();
  const named = new Set(filesNamedIn([...declared, ...listed], '.', own));
  if (language === 'node' && own.includes('package-lock.json')) named.add('package-lock.json');
  for (const file of named) {
    const content = await read(file);
    files.set(file, content);
    // A requirements file may include another.
    if (/\.(txt|in)$/.test(file))
      for (const next of filesNamedIn([content.toString()], posix.dirname(file), own)) named.add(next);
  }
  return { language, listed: tidy(listed), declared: tidy(declared), files };
}

/** Equal for skills that declare the same, so that they share one environment. */
export function digestOf({ listed, declared, files }: Requirements, runtime: string): string {
  const contents = [...files].map(([path, content]) => `${path} ${hash('sha256', content)}`).sort();
  return hash('sha256', JSON.stringify([runtime, listed, declared, contents])).slice(0, 32);
}

type Parser = (content: Buffer) => string[] | Promise<string[]>;

function parserFor(file: string, language: Language): Parser | undefined {
  if (language === 'node')
    return file === 'package.json' ? (content) => packageManifest(decodeText(content)) : undefined;
  if (file === 'requirements.txt' || file === 'scripts/requirements.txt')
    return (content) => requirementLines(decodeText(content));
  // Python's source may be in any encoding that it declares, and the header is ASCII.
  return /\.py$|^scripts\/[^.]+$/.test(file)
    ? (content) => scriptRequirements(content.toString())
    : undefined;
}

function languageOfListed({ implementation, validator, source }: Skill): Language {
  if (implementation.kind === 'code') return implementation.entry.language;
  if (implementation.kind !== 'script') return validator?.language ?? 'python';
  const has = (pattern: RegExp): boolean => source.files.some((file) => pattern.test(file));
  return has(/\.[cm]?[jt]s$/) && !has(/\.py$/) ? 'node' : 'python';
}

/** Every word that could be a path, whatever the syntax around it. */
export function pathsIn(texts: readonly string[]): string[] {
  const words = texts.flatMap((text) => [text, ...text.split(/[\s"'=;[#]+|(?=file:)/)]);
  return words.map((word) => word.replace(/^file:(\/\/)?/, '')).filter(Boolean);
}

function filesNamedIn(texts: readonly string[], folder: string, own: readonly string[]): string[] {
  const paths = pathsIn(texts).map((word) => posix.join(folder, word).replace(/\/$/, ''));
  return own.filter((file) =>
    paths.some((path) => path === '.' || path === file || file.startsWith(`${path}/`)),
  );
}

function tidy(lines: readonly string[]): string[] {
  return [...new Set(lines)].sort();
}

/** The lines that pip acts on. Comments and layout are left out, so that they make no new environment. */
export function requirementLines(text: string): string[] {
  return text
    .replaceAll('\\\n', '')
    .split('\n')
    .map((line) => line.replace(/(^|\s)#.*/, '').trim())
    .map((line) => line.replace(/^(-e|--editable)[ =]\s*/, ''))
    .filter(Boolean);
}

/** The `dependencies` of a script's inline metadata (PEP 723). */
export async function scriptRequirements(source: string): Promise<string[]> {
  const lines = source.replace(/^\uFEFF/, '').split(/\r?\n/);
  const start = lines.indexOf('# /// script') + 1;
  if (start === 0) return [];
  const commentLines = lines.slice(start).findIndex((line) => !/^#( |$)/.test(line));
  const block = lines.slice(start, commentLines === -1 ? undefined : start + commentLines);
  const end = block.lastIndexOf('# ///');
  // The standard has an unclosed block ignored.
  if (end === -1) return [];
  const { parse } = await import('smol-toml');
  const toml = block.slice(0, end).map((line) => line.slice(2));
  const { dependencies = [] } = parse(toml.join('\n'));
  if (Array.isArray(dependencies) && dependencies.every((each) => typeof each === 'string'))
    return dependencies;
  throw new Error('dependencies must be a list of strings');
}

/** Only the parts of a package.json that choose packages: its name and scripts make no new environment. */
export function packageManifest(text: string): string[] {
  const manifest = parseJson(text);
  if (!isJsonObject(manifest)) throw new Error('it must hold an object');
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
