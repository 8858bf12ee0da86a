import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { basename, join, sep } from 'node:path';
import { unpack } from '../catalog/archive.ts';
import type { Admit } from '../catalog/assemble.ts';
import { scanFolder } from '../catalog/folders.ts';
import { Failure, messageOf, type Problem } from '../core/errors.ts';
import { isJsonObject } from '../core/json.ts';
import { decodeText } from '../skill/document.ts';
import { asId, idFromFolder } from '../skill/identity.ts';
import type { Skill } from '../skill/skill.ts';
import { parseYamlDocument } from '../skill/yaml.ts';
import type { PackRecord } from './records.ts';

/** An archive, unpacked and loaded. */
export interface Upload {
  folder: string;
  skills: readonly Skill[];
  pack?: Pick<PackRecord, 'name' | 'version' | 'description'>;
}

/** A skill at the archive's top has no folder to take its id from, and would get this. */
const NO_NAME = 'unnamed-upload';

export async function readUpload(
  archive: Buffer,
  scratch: string,
  admit: Admit,
  packName?: string,
): Promise<Upload> {
  const folder = join(scratch, NO_NAME);
  await unpack(archive, folder);
  const { skills, problems } = await scanFolder(folder, admit);
  refuseErrors(problems, folder, 'it does not load');
  if (skills.length === 0)
    throw new Failure(
      'INVALID_PARAMS',
      'The archive holds no skill: no skill.yaml, SKILL.md or workflow file.',
    );
  if (skills.some(({ id }) => id === NO_NAME))
    throw new Failure(
      'INVALID_PARAMS',
      'The skill has no id: give its manifest one, or put it in a folder of that name.',
    );
  return { folder, skills, pack: await packOf(folder, skills, packName) };
}

/** A pack's name is the request's, else that in its `pack.yaml`, else its top folder's, else made from its ids. */
async function packOf(
  folder: string,
  skills: readonly Skill[],
  asked: string | undefined,
): Promise<Upload['pack']> {
  const [first, ...others] = await readdir(folder, { withFileTypes: true });
  const top = first?.isDirectory() && others.length === 0 ? join(folder, first.name) : folder;
  const isSkill = skills.some(({ source }) => source.folder === top);
  const stated =
    !isSkill && existsSync(join(top, 'pack.yaml')) ? await readPackFile(join(top, 'pack.yaml')) : undefined;
  if (skills.length === 1 && !stated && !asked) return undefined;
  const ids = [...new Set(skills.map(({ id }) => id))].sort();
  const fallback =
    basename(top) === NO_NAME ? `pack-${hash('sha256', ids.join()).slice(0, 8)}` : idFromFolder(top);
  return { ...stated, name: asked ?? stated?.name ?? fallback };
}

async function readPackFile(file: string): Promise<Partial<NonNullable<Upload['pack']>>> {
  try {
    const bytes = await readFile(file);
    const document = parseYamlDocument(decodeText(bytes));
    const { value } = document;
    if (!isJsonObject(value)) throw new Error('it must be a mapping, with name, version and description');
    const text = (key: string): string | undefined => {
      const item = value[key];
      return document.spellingOf([key]) ?? (typeof item === 'object' ? undefined : item?.toString());
    };
    const name = text('name');
    if (name !== undefined && !asId(name)) throw new Error('name takes up to 64 letters, digits, _ and -');
    return { name, version: text('version')?.slice(0, 64), description: text('description')?.slice(0, 1000) };
  } catch (thrown) {
    throw new Failure(
      'INVALID_PARAMS',
      `pack.yaml cannot be read: ${messageOf(thrown).replaceAll(file, 'pack.yaml')}.`,
    );
  }
}

const [NAMED_IN_MESSAGE, LISTED_AS_ISSUES] = [3, 50];

/** Names a file as the archive does, not by where it was unpacked. */
export function inArchive<Placed extends { file: string; message?: string }>(
  placed: Placed,
  folder: string,
): Placed {
  const strip = (text: string): string => text.replaceAll(folder + sep, '').replaceAll(folder, '.');
  return { ...placed, file: strip(placed.file), message: placed.message && strip(placed.message) };
}

/** Throws if any problem is an error. */
export function refuseErrors(
  problems: readonly (Problem & { fix?: string })[],
  folder: string,
  because: string,
): void {
  const issues = problems
    .filter(({ severity }) => severity === 'error')
    .map((problem) => inArchive(problem, folder))
    .map(({ file, line = 1, message, fix }) => ({
      path: `${file}:${line}`,
      expected: fix ?? 'no error',
      received: message,
    }));
  if (issues.length === 0) return;
  const named = issues.slice(0, NAMED_IN_MESSAGE).map(({ path, received }) => `${path}: ${received}`);
  const more = issues.length > named.length ? [`… and ${issues.length - named.length} more`] : [];
  const message = [`Nothing was published, because ${because}.`, ...named, ...more].join('\n');
  throw new Failure('INVALID_PARAMS', message, { issues: issues.slice(0, LISTED_AS_ISSUES) });
}
