import { hash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { Failure, messageOf } from '../../core/errors.ts';
import type { Language, Skill } from '../../skill/definition.ts';
import { decodeText } from '../../skill/text/document.ts';
import { packageManifest, requirementLines, scriptRequirements } from './declarations.ts';

/** What one skill declares for one language. */
export interface Needs {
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
export async function needsOf(skill: Skill, language: Language): Promise<Needs | undefined> {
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
export function digestOf({ listed, declared, files }: Needs, runtime: string): string {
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
