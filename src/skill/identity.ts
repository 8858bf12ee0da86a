import { hash } from 'node:crypto';
import { basename, dirname, join } from 'node:path';
import validVersion from 'semver/functions/valid.js';
import { DEFINING_FILES, type SkillFiles } from './folder.ts';

export const ID_PATTERN = /^[A-Za-z0-9_-]{1,64}$/;

export interface Identity {
  id: string;
  version: string;
}

/** What a registry.json says of a folder. The skill's own files come first. */
export interface RegistryFileEntry extends Partial<Identity> {
  routingKeywords: readonly string[];
}

/** Which skill a folder that does not load was meant to be, from whatever lines of it still make sense. */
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

/** `1.10` and `v2` as full versions. */
export function toVersion(typed: string | undefined): string | undefined {
  const [, major, minor = 0, patch = 0, rest] =
    /^v?(\d+)(?:\.(\d+))?(?:\.(\d+))?([-+].*)?$/i.exec(typed?.trim() ?? '') ?? [];
  const numbers = [major, minor, patch].map(Number).join('.');
  return (major && validVersion(`${numbers}${rest ?? ''}`)) || undefined;
}

export function asId(name: string | undefined): string | undefined {
  return name !== undefined && ID_PATTERN.test(name) ? name : undefined;
}

// A bare number, as in `base_64`, is part of a name.
const VERSION_SUFFIX =
  /(?:[-_.@ ]v(\d+(?:[._]\d+)*)|[-_ ](\d+(?:\.\d+)+)|@(\d+(?:\.\d+)*))(-(?:alpha|beta|rc|dev|pre)[\w.]*)?$/i;

/** For `x_v1`, `x@1.2` and `x/1.2.0` alike: the path of `x`, and the version. */
export function splitVersion(folder: string): { stem: string; version?: string } {
  const name = basename(folder);
  const version = /^\d{3,}\b/.test(name) || /^\d+[-+]/.test(name) ? undefined : toVersion(name);
  if (version) return { stem: dirname(folder).replace(/[\\/]versions$/, ''), version };
  const match = VERSION_SUFFIX.exec(name);
  if (!match?.index) return { stem: folder };
  const typed = (match[1] ?? match[2] ?? match[3] ?? '').replaceAll('_', '.') + (match[4] ?? '');
  return { stem: join(dirname(folder), name.slice(0, match.index)), version: toVersion(typed) };
}

/** `My skill_v2/` gives `My-skill`. */
export function idFromFolder(folder: string): string {
  const name = basename(splitVersion(folder).stem);
  const plain = name.normalize('NFKD').replace(/\p{M}/gu, '');
  const slug = plain.replace(/[^\w-]+/g, '-').replace(/^-+|-+$/g, '');
  // Names in other scripts would all come to the same few letters.
  const losesLetters = /[^\P{L}a-zA-Z]/u.test(plain);
  return (
    asId(name) ?? (losesLetters ? undefined : asId(slug)) ?? withHashSuffix(slug || 'skill', name.normalize())
  );
}

/** An id made distinct by a short hash of `seed`. */
export function withHashSuffix(id: string, seed: string): string {
  return `${id.slice(0, 57)}-${hash('sha256', seed).slice(0, 6)}`;
}
