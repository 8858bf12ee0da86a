import { hash } from 'node:crypto';
import { basename, dirname, join } from 'node:path';
import validVersion from 'semver/functions/valid.js';
import { DEFINING_FILES, type SkillFiles } from './folder.ts';

export const ID_PATTERN = /^[A-Za-z0-9_-]{1,64}$/;

export interface Identity {
  id: string;
  version: string;
}

/** A folder's entry in registry.json. The skill's own files take precedence over it. */
export interface RegistryFileEntry extends Partial<Identity> {
  routingKeywords: readonly string[];
}

/** Guesses the id and version of a skill that failed to load, from the lines that are still readable. */
export function guessIdentity(
  files: SkillFiles,
  listed?: RegistryFileEntry,
): { id: string; version?: string } {
  const texts = DEFINING_FILES.map((name) => files.contents.get(name)?.toString('utf8', 0, 65_536) ?? '');
  const text = texts.join('\n').replace(/[\0\uFEFF\uFFFD]/g, '');
  const valueOf = (key: string): string | undefined =>
    new RegExp(`^(?:${key}|[{ \\t]{0,4}"${key}") *:[ \\t]*["']?([\\w.+-]+)["']?,?[ \\t]*(?:#.*)?$`, 'm').exec(
      text,
    )?.[1];
  return {
    id: asId(valueOf('id')) ?? asId(valueOf('name')) ?? listed?.id ?? idFromFolder(files.folder),
    version: toVersion(valueOf('version')) ?? listed?.version ?? splitVersion(files.folder).version,
  };
}

/** Expands a short version such as `1.10` or `v2` to a full semantic version. */
export function toVersion(versionText: string | undefined): string | undefined {
  const [, major, minor = 0, patch = 0, rest] =
    /^v?(\d+)(?:\.(\d+))?(?:\.(\d+))?([-+].*)?$/i.exec(versionText?.trim() ?? '') ?? [];
  const numbers = [major, minor, patch].map(Number).join('.');
  return (major && validVersion(`${numbers}${rest ?? ''}`)) || undefined;
}

export function asId(name: string | undefined): string | undefined {
  return name !== undefined && ID_PATTERN.test(name) ? name : undefined;
}

// A plain number, as in `base_64`, is part of the name and not a version.
const VERSION_SUFFIX =
  /(?:[-_.@ ]v(\d+(?:[._]\d+)*)|[-_ ](\d+(?:\.\d+)+)|@(\d+(?:\.\d+)*))(-(?:alpha|beta|rc|dev|pre)[\w.]*)?$/i;

/** Splits a folder path such as `x_v1`, `x@1.2` or `x/1.2.0` into the path of `x` and the version. */
export function splitVersion(folder: string): { stem: string; version?: string } {
  const name = basename(folder);
  const version = /^\d{3,}\b/.test(name) || /^\d+[-+]/.test(name) ? undefined : toVersion(name);
  if (version) return { stem: dirname(folder).replace(/[\\/]versions$/, ''), version };
  const match = VERSION_SUFFIX.exec(name);
  if (!match?.index) return { stem: folder };
  const versionText = (match[1] ?? match[2] ?? match[3] ?? '').replaceAll('_', '.') + (match[4] ?? '');
  return { stem: join(dirname(folder), name.slice(0, match.index)), version: toVersion(versionText) };
}

/** Derives an id from a folder name: `My skill_v2/` becomes `My-skill`. */
export function idFromFolder(folder: string): string {
  const name = basename(splitVersion(folder).stem);
  const plain = name.normalize('NFKD').replace(/\p{M}/gu, '');
  const slug = plain.replace(/[^\w-]+/g, '-').replace(/^-+|-+$/g, '');
  // Names in non-Latin scripts would lose most of their letters and collide.
  const losesLetters = /[^\P{L}a-zA-Z]/u.test(plain);
  return (
    asId(name) ?? (losesLetters ? undefined : asId(slug)) ?? withHashSuffix(slug || 'skill', name.normalize())
  );
}

/** Makes an id unique by appending a short hash of `seed`. */
export function withHashSuffix(id: string, seed: string): string {
  return `${id.slice(0, 57)}-${hash('sha256', seed).slice(0, 6)}`;
}
