import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Option, type Command } from 'commander';
import { readSettings, type Flags } from '../../app/settings.ts';
import { Failure } from '../../core/errors.ts';
import { localCommand } from '../local.ts';
import { print, printJson } from '../output.ts';
import { placeOf } from '../report.ts';
import type { Language } from '../starters/starter.ts';

const LANGUAGES: Language[] = ['ts', 'js', 'python', 'prompt', 'workflow'];

export function newCommand(): Command {
  return localCommand('new')
    .description('write a working starter skill, with its test cases')
    .argument('<id>', "the skill's id, which also names its folder")
    .addOption(new Option('--lang <language>', 'what does the work').choices(LANGUAGES).default('ts'))
    .option('--json', 'print JSON')
    .action(async (id: string, flags: Flags & { lang: Language; json?: boolean }) => {
      const [{ ID_PATTERN }, { starterFiles }] = await Promise.all([
        import('../../skill/identity.ts'),
        import('../starters/starter.ts'),
      ]);
      if (!ID_PATTERN.test(id))
        throw new Failure('INVALID_PARAMS', 'An id is 1 to 64 letters, digits, _ or -.');
      const [root = '.'] = readSettings(flags, process.env).skills;
      const folder = join(root, id);
      if (existsSync(folder)) throw new Failure('CONFLICT', `${placeOf(folder)} already exists.`);

      const files = starterFiles(id, flags.lang, folder);
      for (const [path, text] of Object.entries(files)) {
        await mkdir(dirname(join(folder, path)), { recursive: true });
        await writeFile(join(folder, path), text, { flag: 'wx' });
      }
      if (existsSync(join(root, 'registry.json')))
        console.error(
          `${placeOf(join(root, 'registry.json'))} decides what loads: add {"path": "${id}"} to it.`,
        );
      if (flags.json) return printJson({ id, folder, files: Object.keys(files) });
      for (const path of Object.keys(files)) print(`created ${placeOf(join(folder, path))}`);
      print(
        `Try it: skillhost test ${id}${flags.skills ? ` --skills ${JSON.stringify(placeOf(root))}` : ''}`,
      );
    });
}
