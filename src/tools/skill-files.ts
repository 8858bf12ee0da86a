import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { Failure } from '../core/errors.ts';
import type { Skill } from '../skill/definition.ts';
import { quote } from '../skill/schema/values.ts';
import { publicFiles } from '../skill/scripts.ts';

/** One of the files of a `SKILL.md` skill that callers may read. */
export async function readPublicFile(skill: Skill, path: string): Promise<Buffer> {
  const file = posix.normalize(path);
  if (!publicFiles(skill).includes(file))
    throw new Failure('NOT_FOUND', `The skill has no file ${quote(path)}.`, { action: 'fix_and_retry' });
  return readFile(join(await skill.source.snapshot(), file));
}
