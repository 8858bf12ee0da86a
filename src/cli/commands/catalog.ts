import type { Command } from 'commander';
import type { Flags } from '../../app/settings.ts';
import { LOCAL_CALLER } from '../../core/caller.ts';
import { idOf } from '../../core/ref.ts';
import { listSkills } from '../../registry/listing.ts';
import { localCommand, withCatalog } from '../local.ts';
import { print, printJson, printTable } from '../output.ts';
import { showLoadErrors } from '../report.ts';

export function listCommand(): Command {
  return localCommand('list')
    .description('list the skills, and report those that do not load')
    .option('--tag <tag>', 'only skills with this tag')
    .option('--json', 'print JSON')
    .action((flags: Flags & { tag?: string; json?: boolean }) =>
      withCatalog(flags, ({ registry }) => {
        const { skills } = listSkills(registry.viewFor(LOCAL_CALLER), { tag: flags.tag, limit: Infinity });
        const problems = showLoadErrors(registry.problems);
        if (flags.json) printJson({ skills, problems });
        else if (skills.length === 0) console.error('No skills. "skillhost new ID" makes one.');
        else printTable(skills.map(({ id, version, summary }) => [id, version, summary]));
      }),
    );
}

export function describeCommand(): Command {
  return localCommand('describe')
    .description("show a skill's whole definition")
    .argument('<ref>', 'id, id@1.2.0 or id@RANGE')
    .option('--json', 'print JSON')
    .action((ref: string, flags: Flags & { json?: boolean }) =>
      withCatalog(flags, async ({ registry }) => {
        const { describeSkill } = await import('../../registry/describe.ts');
        const view = registry.viewFor(LOCAL_CALLER);
        showLoadErrors(registry.problems.filter(({ skill }) => skill === idOf(ref)));
        const definition = describeSkill(view, view.resolve(ref));
        if (flags.json) return printJson(definition);
        const { stringify } = await import('yaml');
        print(stringify(definition, { aliasDuplicateObjects: false }).trimEnd());
      }),
    );
}
