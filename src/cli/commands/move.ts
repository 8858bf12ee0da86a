import { Command } from 'commander';
import { readSettings, type Flags } from '../../app/settings.ts';
import { withSettings } from '../options.ts';
import { print, printJson, printTable } from '../output.ts';

export function moveCommand(): Command {
  return withSettings(new Command('move'), ['data', 'databaseUrl'])
    .description("copy a stopped service's data folder into an empty PostgreSQL database")
    .option('--json', 'print the rows copied as JSON')
    .action(async (flags: Flags & { json?: boolean }) => {
      const { data, databaseUrl } = readSettings(flags, process.env);
      if (!databaseUrl) throw new Error('Name the database with --database-url or SKILLHOST_DATABASE_URL.');
      const { moveToPostgres } = await import('../../store/move.ts');
      const { createTelemetry } = await import('../../telemetry/telemetry.ts');
      const rows = await moveToPostgres(data, databaseUrl, () => createTelemetry('silent', process.stderr));
      if (flags.json) return printJson({ rows });
      printTable([
        ['TABLE', 'ROWS'],
        ...Object.entries(rows).map(([table, count]) => [table, String(count)]),
      ]);
      print('\nMoved. From now on serve with --database-url, and give every replica the same keys.');
    });
}
