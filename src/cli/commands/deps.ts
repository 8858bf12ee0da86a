import type { Command } from 'commander';
import { readSettings, type Flags } from '../../app/settings.ts';
import { Failure } from '../../core/errors.ts';
import { targetsOf } from '../../quality/targets.ts';
import type { Installation } from '../../sandbox/dependencies/install.ts';
import type { Skill } from '../../skill/definition.ts';
import { localCommand, withCatalog } from '../local.ts';
import { printJson } from '../output.ts';
import { printLines, showLoadErrors } from '../report.ts';

type Row = { id: string; version: string } & (Installation | { status: 'failed'; message: string });

export function depsCommand(): Command {
  return localCommand('deps')
    .description('install the packages that skills declare; exit 1 if any cannot be')
    .argument('[refs...]', 'default: every version of every skill')
    .option('--json', 'print JSON')
    .action((refs: string[], flags: Flags & { json?: boolean }) =>
      withCatalog(flags, async ({ registry }) => {
        const { skills, problems } = targetsOf(registry.catalog, refs);
        const errors = showLoadErrors(problems);
        const rows: Row[] = [];
        for await (const row of installEach(skills, flags)) {
          rows.push(row);
          const outcome = row.status === 'failed' ? row.message : `${row.language} packages ${row.status}`;
          if (!flags.json) printLines(`${row.id}@${row.version}: ${outcome}`);
        }
        if (flags.json) printJson({ dependencies: rows });
        else if (rows.length === 0) printLines('No dependencies are declared.');
        const namedIsBroken = refs.length > 0 && errors.length > 0;
        if (namedIsBroken || rows.some(({ status }) => status === 'failed')) process.exitCode = 1;
      }),
    );
}

async function* installEach(skills: readonly Skill[], flags: Flags): AsyncGenerator<Row> {
  const { installDependencies } = await import('../../sandbox/dependencies/install.ts');
  const { Runtimes } = await import('../../sandbox/dependencies/runtimes.ts');
  const { data, sandbox } = readSettings(flags, process.env);
  const options = { dataDir: data, env: process.env, confine: sandbox === 'on' };
  const runtimes = new Runtimes(options);
  for (const skill of skills) {
    const { id, version } = skill;
    try {
      for (const done of await installDependencies(skill, options, runtimes)) yield { id, version, ...done };
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      yield { id, version, status: 'failed', message: error.message };
    }
  }
}
