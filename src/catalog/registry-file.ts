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

/** A root's `registry.json`, which lists the folders to load. */
export interface RegistryFile {
  /** Keyed by folder. Undefined if the file cannot be read. */
  entries?: ReadonlyMap<string, { listed: RegistryFileEntry; location: Value }>;
  problems: Problem[];
}

/** Changes whenever the file does. Empty if there is no file. */
export function registryFileFingerprint(root: string): string {
  const file = join(root, REGISTRY_FILE);
  const stats = existsSync(file) ? lstatSync(file, { throwIfNoEntry: false }) : undefined;
  return stats ? `${stats.size} ${stats.ctimeMs} ${stats.ino}` : '';
}

export function readRegistryFile(root: string): RegistryFile {
  const file = join(root, REGISTRY_FILE);
  const report = new Report();
  const document = Value.read(file, report, () =>
    parseJsonDocument(decodeText(readBytes(file), FOLDER_LIMITS.registryFileBytes)),
  );
  const skills = document?.keys.includes('skills') ? document.at('skills') : document;
  if (skills && (skills.isAbsent || typeof skills.json !== 'object'))
    skills.mustBe('a list of skills, or an object keyed by id');
  if (!skills || report.failed) return { problems: report.problems };

  const items = Array.isArray(skills.json)
    ? skills.items.map((item) => ({ item, key: undefined }))
    : skills.keys
        .filter((key) => !/^(?:\$schema|version)$/.test(key))
        .flatMap((key) => skills.at(key).items.map((item) => ({ item, key })));
  const entries = new Map<string, { listed: RegistryFileEntry; location: Value }>();
  for (const { item, key } of items) {
    const name = key ?? item.at('id').text ?? item.at('name').text;
    const folder = folderOf(root, isJsonObject(item.json) ? (item.at('path').text ?? name) : item.text, item);
    if (folder) entries.set(folder, { listed: readEntry(item, name), location: item });
  }
  return { entries, problems: report.problems };
}

function readEntry(item: Value, name: string | undefined): RegistryFileEntry {
  item.checkKeys(['id', 'name', 'path', 'version', 'routing_keywords', 'description']);
  return {
    id: asId(name),
    version: item.at('version').isAbsent ? undefined : versionField.read(item.at('version')),
    routingKeywords: words.read(item.at('routing_keywords')) ?? [],
  };
}

function folderOf(root: string, written: string | undefined, item: Value): string | undefined {
  if (!written) return item.report('error', 'an entry needs a path or a name');
  const path = written.replaceAll('\\', '/');
  // In skills/registry.json, the path `skills/x` may be relative to the project folder instead of the root.
  const [fromRoot, fromParent] = [resolve(root, path), resolve(dirname(root), path)];
  const target = isWithin(fromParent, root) && !existsSync(fromRoot) ? fromParent : fromRoot;
  if (!isWithin(target, root))
    return item.report('error', `${written} is outside the skills root; add it as a separate root`);
  return [...DEFINING_FILES, ...HANDLER_FILES].includes(basename(target)) ? dirname(target) : target;
}

function readBytes(file: string): Buffer {
  try {
    return readFileSync(file);
  } catch (thrown) {
    throw new TextError(`cannot be read (${errnoCode(thrown)})`);
  }
}
