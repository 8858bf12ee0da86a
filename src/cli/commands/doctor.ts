import type { Command } from 'commander';
import { readSettings, type Flags } from '../../app/settings.ts';
import { localCommand, withCatalog } from '../local.ts';
import { printJson, printTable } from '../output.ts';

export function doctorCommand(): Command {
  return localCommand('doctor')
    .description('check the sandbox, the runtimes and the skills; exit 1 if the service could not start')
    .option('--json', 'print JSON')
    .action(async (flags: Flags & { json?: boolean }) => {
      const { examine } = await import('../doctor/examine.ts');
      const settings = readSettings(flags, process.env);
      const report = await examine(settings, process.env, (look) =>
        withCatalog(flags, ({ registry }) => look(registry.catalog)),
      );
      if (flags.json) printJson(report);
      else printTable(report.checks.map(({ status, name, detail }) => [status, name, detail]));
      if (report.checks.some(({ status }) => status === 'failed')) process.exitCode = 1;
    });
}
