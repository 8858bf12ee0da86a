import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { basename, join, sep } from 'node:path';
import { unpack } from '../catalog/archive.ts';
import { scanFolder, type ScanOptions } from '../catalog/folders.ts';
import { Failure, messageOf, type Problem } from '../core/errors.ts';
import { isJsonObject } from '../core/json.ts';
import { headOf } from '../schema/values.ts';
import { decodeText } from '../skill/document.ts';
import { asId, idFromFolder } from '../skill/identity.ts';
import type { Skill } from '../skill/skill.ts';
import { parseYamlDocument } from '../skill/yaml.ts';
import type { PackRecord } from './records.ts';

/** An uploaded archive that has been unpacked and loaded. */
export interface Upload {
  folder: string;
  skills: readonly Skill[];
  pack?: Pick<PackRecord, 'name' | 'version' | 'description'>;
}

/** The folder that an archive is unpacked into. A skill at the archive's root that declares no id gets this one. */
const PLACEHOLDER_ID = 'unnamed-upload';

export async function readUpload(
  archive: Buffer,
  tempFolder: string,
  options: ScanOptions,
  packName?: string,
): Promise<Upload> {
  const folder = join(tempFolder, PLACEHOLDER_ID);
  await unpack(archive, folder);
  const { skills, problems } = await scanFolder(folder, options);
  rejectIfErrors(problems, folder, 'the archive has load errors');
  if (skills.length === 0)
    throw new Failure(
      'INVALID_PARAMS',
      'The archive contains no skill: no skill.yaml, SKILL.md or workflow file.',
    );
  if (skills.some(({ id }) => id === PLACEHOLDER_ID))
    throw new Failure(
      'INVALID_PARAMS',
      'The skill has no id. Add one to its manifest, or put the skill in a folder named after it.',
    );
  return { folder, skills, pack: await describePack(folder, skills, packName) };
}

/** The pack's name comes from the request, `pack.yaml`, the top-level folder or a hash of the ids, in that order. */
async function describePack(
  folder: string,
  skills: readonly Skill[],
  requestedName: string | undefined,
): Promise<Upload['pack']> {
  const [first, ...others] = await readdir(folder, { withFileTypes: true });
  const top = first?.isDirectory() && others.length === 0 ? join(folder, first.name) : folder;
  const isSkill = skills.some(({ source }) => source.folder === top);
  const declared =
    !isSkill && existsSync(join(top, 'pack.yaml')) ? await readPackFile(join(top, 'pack.yaml')) : undefined;
  if (skills.length === 1 && !declared && !requestedName) return undefined;
  const ids = [...new Set(skills.map(({ id }) => id))].sort();
  const fallback =
    basename(top) === PLACEHOLDER_ID ? `pack-${hash('sha256', ids.join()).slice(0, 8)}` : idFromFolder(top);
  return { ...declared, name: requestedName ?? declared?.name ?? fallback };
}

async function readPackFile(file: string): Promise<Partial<NonNullable<Upload['pack']>>> {
  try {
    const bytes = await readFile(file);
    const document = parseYamlDocument(decodeText(bytes));
    const { value } = document;
    if (!isJsonObject(value)) throw new Error('it must be a mapping, with name, version and description');
    const text = (key: string, maxChars = Infinity): string | undefined => {
      const item = value[key];
      const whole = document.spellingOf([key]) ?? (typeof item === 'object' ? undefined : item?.toString());
      return whole && headOf(whole, maxChars);
    };
    const name = text('name');
    if (name !== undefined && !asId(name))
      throw new Error('name must be at most 64 letters, digits, _ and -');
    return { name, version: text('version', 64), description: text('description', 1000) };
  } catch (thrown) {
    throw new Failure(
      'INVALID_PARAMS',
      `pack.yaml cannot be read: ${messageOf(thrown).replaceAll(file, 'pack.yaml')}.`,
    );
  }
}

const MAX_ERRORS_IN_MESSAGE = 3;
const MAX_ISSUES = 50;

/** Makes paths relative to the archive's root, so that the server's temporary folder is not exposed. */
export function withArchivePaths<Item extends { file: string; message?: string }>(
  item: Item,
  folder: string,
): Item {
  const strip = (text: string): string => text.replaceAll(folder + sep, '').replaceAll(folder, '.');
  return { ...item, file: strip(item.file), message: item.message && strip(item.message) };
}

/** Throws if any problem is an error. */
export function rejectIfErrors(
  problems: readonly (Problem & { fix?: string })[],
  folder: string,
  reason: string,
): void {
  const issues = problems
    .filter(({ severity }) => severity === 'error')
    .map((problem) => withArchivePaths(problem, folder))
    .map(({ file, line = 1, message, fix }) => ({
      path: `${file}:${line}`,
      expected: fix ?? 'no error',
      received: message,
    }));
  if (issues.length === 0) return;
  const shown = issues.slice(0, MAX_ERRORS_IN_MESSAGE).map(({ path, received }) => `${path}: ${received}`);
  const more = issues.length > shown.length ? [`… and ${issues.length - shown.length} more`] : [];
  const message = [`Nothing was published, because ${reason}.`, ...shown, ...more].join('\n');
  throw new Failure('INVALID_PARAMS', message, { issues: issues.slice(0, MAX_ISSUES) });
}
