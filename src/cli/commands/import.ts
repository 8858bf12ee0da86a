import { Command, InvalidArgumentError, Option } from 'commander';
import type { ImportResult } from '../../import/write.ts';
import { print, printable, printJson } from '../output.ts';

export interface ImportFlags {
  out: string;
  force?: boolean;
  dryRun?: boolean;
  json?: boolean;
}

export function importCommand(): Command {
  return new Command('import')
    .description('turn existing tools into skill folders')
    .addCommand(openApiCommand());
}

/** Creates a subcommand with the flags that all importers share. */
export function importer(name: string): Command {
  return new Command(name)
    .requiredOption('--out <dir>', 'the folder in which the skill folders are written')
    .option('--force', 'overwrite the edits that conflict with a change in the source')
    .option('--dry-run', 'show what would change, and write nothing')
    .option('--json', 'print JSON');
}

/** Exits with 1 if a folder was refused, or if nothing could be imported. */
export function reportImport(results: readonly ImportResult[], { json, dryRun }: ImportFlags): void {
  const counts = { created: 0, updated: 0, unchanged: 0, skipped: 0, refused: 0, removed: 0 };
  for (const { status } of results) counts[status]++;
  if (counts.refused > 0 || counts.created + counts.updated + counts.unchanged === 0) process.exitCode = 1;
  if (json) return printJson({ ...counts, results });
  // Problems come last, where a long list does not hide them.
  for (const group of Object.keys(counts))
    for (const { id, status, version, details } of results) {
      if (status !== group || status === 'unchanged') continue;
      print(printable(`${status} ${id}${version ? `@${version}` : ''}`));
      for (const detail of details) print(`  ${printable(detail)}`);
    }
  for (const note of new Set(results.flatMap(({ notes = [] }) => notes))) {
    const [first, ...others] = results.filter(({ notes }) => notes?.includes(note));
    print(
      printable(`note for ${first!.id}${others.length > 0 ? ` and ${others.length} more` : ''}: ${note}`),
    );
  }
  const totals = Object.entries(counts).flatMap(([status, count]) => (count ? `${count} ${status}` : []));
  print(`${totals.join(', ') || 'There is nothing to import'}${dryRun ? '; nothing was written' : ''}.`);
}

export function append(value: string, previous: string[] = []): string[] {
  return [...previous, value];
}

interface OpenApiFlags extends ImportFlags {
  baseUrl?: string;
  tag?: string[];
  operation?: string[];
  authEnv?: string;
  authSecret?: string;
}

function openApiCommand(): Command {
  const nameOption = (flags: string, help: string, pattern: RegExp): Option =>
    new Option(flags, help).argParser((name) => {
      if (pattern.test(name)) return name;
      throw new InvalidArgumentError(
        'Give a name of your own, such as API_TOKEN, and not the credential itself.',
      );
    });
  return importer('openapi')
    .description('write an http skill for each operation of an OpenAPI 3 or Swagger 2 document')
    .argument('<document>', 'a JSON or YAML file, or its URL')
    .option('--base-url <url>', "replaces the document's servers")
    .option('--tag <tag>', 'import the operations with this tag; repeatable', append)
    .option('--operation <id>', 'import this operation; repeatable', append)
    .addOption(
      nameOption(
        '--auth-env <var>',
        "the service's variable that holds the credential",
        /^(?!SKILLHOST_)\w+$/i,
      ),
    )
    .addOption(
      nameOption(
        '--auth-secret <name>',
        'the per-call secret that holds the credential',
        /^[\w-]+$/,
      ).conflicts('authEnv'),
    )
    .action(async (document: string, flags: OpenApiFlags) => {
      const { importOpenApi } = await import('../../import/openapi/openapi.ts');
      const { tag: tags, operation: operations, authEnv, authSecret } = flags;
      const name = authSecret ? `secrets.${authSecret}` : authEnv;
      const credential = name && `\${${name}}`;
      reportImport(await importOpenApi(document, { ...flags, tags, operations, credential }), flags);
    });
}
