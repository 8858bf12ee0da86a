import { existsSync, lstatSync, readFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import type { Problem } from '../core/errors.ts';
import { isWithin } from '../core/files.ts';
import { isJsonObject } from '../core/json.ts';
import { decodeText, parseJsonDocument, Report, TextError, Value } from '../skill/document.ts';
import { words } from '../skill/fields.ts';
import { DEFINING_FILES, errnoCode, HANDLER_FILES } from '../skill/folder.ts';
import { asId, type RegistryFileEntry } from '../skill/identity.ts';
import { versionField } from '../skill/manifest.ts';
import { FOLDER_LIMITS } from './limits.ts';

export const REGISTRY_FILE = 'registry.json';

/** A root's `registry.json`. */
export interface RegistryFile {
  /** By folder. Undefined if the file cannot be read. */
  entries?: ReadonlyMap<string, { listed: RegistryFileEntry; place: Value }>;
  problems: Problem[];
}

/** Differs after any change to the file. Empty if there is none. */
export function registryStamp(root: string): string {
  const file = join(root, REGISTRY_FILE);
  const stats = existsSync(file) ? lstatSync(file, { throwIfNoEntry: false }) : undefined;
  return stats ? `${stats.size} ${stats.ctimeMs} ${stats.ino}` : '';
}

export function readRegistryFile(root: string): RegistryFile {
  const file = join(root, REGISTRY_FILE);
  const report = new Report();
  const top = Value.read(file, report, () =>
    parseJsonDocument(decodeText(readBytes(file), FOLDER_LIMITS.registryBytes)),
  );
  const skills = top?.keys.includes('skills') ? top.at('skills') : top;
  if (skills && (skills.isAbsent || typeof skills.json !== 'object'))
    skills.mustBe('a list of skills, or an object keyed by id');
  if (!skills || report.failed) return { problems: report.problems };

  const items = Array.isArray(skills.json)
    ? skills.items.map((item) => ({ item, key: undefined }))
    : skills.keys
        .filter((key) => !/^(?:\$schema|version)$/.test(key))
        .flatMap((key) => skills.at(key).items.map((item) => ({ item, key })));
  const entries = new Map<string, { listed: RegistryFileEntry; place: Value }>();
  for (const { item, key } of items) {
    const name = key ?? item.at('id').text ?? item.at('name').text;
    const folder = folderOf(root, isJsonObject(item.json) ? (item.at('path').text ?? name) : item.text, item);
    if (folder) entries.set(folder, { listed: readListed(item, name), place: item });
  }
  return { entries, problems: report.problems };
}

function readListed(item: Value, name: string | undefined): RegistryFileEntry {
  item.checkKeys(['id', 'name', 'path', 'version', 'routing_keywords', 'description']);
  return {
    id: asId(name),
    version: item.at('version').isAbsent ? undefined : versionField.read(item.at('version')),
    routingKeywords: words.read(item.at('routing_keywords')) ?? [],
  };
}

function folderOf(root: string, typed: string | undefined, item: Value): string | undefined {
  if (!typed) return item.report('error', 'an entry needs a path or a name');
  const path = typed.replaceAll('\\', '/');
  // `skills/x` in skills/registry.json is written from the project's folder.
  const [fromRoot, fromAbove] = [resolve(root, path), resolve(dirname(root), path)];
  const target = isWithin(fromAbove, root) && !existsSync(fromRoot) ? fromAbove : fromRoot;
  if (!isWithin(target, root))
    return item.report('error', `${typed} is outside the skills root; add it as a root of its own`);
  return [...DEFINING_FILES, ...HANDLER_FILES].includes(basename(target)) ? dirname(target) : target;
}

function readBytes(file: string): Buffer {
  try {
    return readFileSync(file);
  } catch (thrown) {
    throw new TextError(`cannot be read (${errnoCode(thrown)})`);
  }
}
