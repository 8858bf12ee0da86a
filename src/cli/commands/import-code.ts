/** The importers that run what they import, in the sandbox. */
import { type Command, Option } from 'commander';
import type { Flags } from '../../app/settings.ts';
import { Failure } from '../../core/errors.ts';
import type { CodeOptions, ImportServices } from '../../import/trial.ts';
import type { ImportResult } from '../../import/write.ts';
import { withService } from '../local.ts';
import { readSecrets, withSecrets, withSettings } from '../options.ts';
import { append, importer, type ImportFlags, reportImport } from './import.ts';

type CodeFlags = Flags & ImportFlags & CodeOptions;
type McpFlags = CodeFlags & { url?: string; header?: string[]; secrets?: string };

export function importMcpCommand(): Command {
  return withSecrets(
    sandboxedImporter('mcp', 'NAME or NAME=VALUE: pass a variable of the service, or set one'),
  )
    .description('write a folder for an MCP server, whose tools become the skills NAME_TOOL')
    .usage('<name> --out <dir> [options] (--url <url> | -- <command...>)')
    .argument('<name>', 'the name of the folder')
    .argument('[command...]', 'the command that starts a stdio server')
    .addOption(
      new Option('--url <url>', 'the endpoint of a Streamable HTTP server').conflicts([
        'copy',
        'read',
        'write',
        'network',
      ]),
    )
    .option('--header <header>', "for --url, such as 'Authorization: Bearer ${TOKEN}'", append)
    .action((name: string, command: string[], flags: McpFlags) =>
      runImporter(flags, async (services) => {
        const { importMcp } = await import('../../import/mcp.ts');
        const headers = Object.fromEntries((flags.header ?? []).map(parseHeader));
        return importMcp(
          { ...flags, name, command, headers, secrets: await readSecrets(flags.secrets) },
          services,
        );
      }),
    );
}

export function importFunctionsCommand(): Command {
  return sandboxedImporter('functions', 'grant an environment variable')
    .description(
      'write a skill for each public function of a Python file, or each tool that a TypeScript file exports',
    )
    .argument('<file>')
    .action((file: string, flags: CodeFlags) =>
      runImporter(flags, async (services) => {
        const { importFunctions } = await import('../../import/functions.ts');
        return importFunctions(file, flags, services);
      }),
    );
}

function sandboxedImporter(name: string, envHelp: string): Command {
  const command = importer(name)
    .option('--copy <file>', 'also copy a file that the code reads, or imports by a computed name', append)
    .option('--read <path>', 'grant reading a file or folder', append)
    .option('--write <path>', 'grant changing a file or folder', append)
    .option('--network', 'grant sockets')
    .option('--env <name>', envHelp, append);
  return withSettings(command, ['data', 'policy', 'sandbox', 'logLevel']);
}

function runImporter(
  flags: CodeFlags,
  run: (services: ImportServices) => Promise<ImportResult[]>,
): Promise<void> {
  return withService({ ...flags, skills: [flags.out] }, async ({ sandbox, fetch, env, policy, settings }) => {
    const services = {
      sandbox,
      fetch,
      env,
      admit: policy.apply,
      dataDir: settings.data,
      confine: sandbox.confined,
    };
    reportImport(await run(services), flags);
  });
}

function parseHeader(header: string): [string, string] {
  const [, name, value] = /^([^:]+):\s*(.*)$/.exec(header) ?? [];
  if (!name || !value) throw new Failure('INVALID_PARAMS', "--header must be in the form 'Name: value'.");
  return [name, value];
}
