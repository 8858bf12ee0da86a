import { Command } from 'commander';
import { type Flags, readSettings, type Settings, SETTINGS } from '../../app/settings.ts';
import { LOCAL_CALLER } from '../../core/call.ts';
import type { JsonObject } from '../../core/json.ts';
import { withFileVariables } from '../../auth/variables.ts';
import type { ReloadResult } from '../../http/routes/reload.ts';
import { Client, clientCommand, type ClientFlags } from '../client.ts';
import { localCommand, withCatalog, withHost } from '../local.ts';
import { parseContext, readSecrets, withSecrets, withSettings } from '../options.ts';
import { print, printJson, printTable, showLoadErrors } from '../output.ts';

/** How long to wait for the remaining log lines to be read. A stalled reader must not prevent exit. */
const LOG_FLUSH_TIMEOUT_MS = 2000;

export function serveCommand(): Command {
  return withSettings(new Command('serve'), Object.keys(SETTINGS) as (keyof Settings)[])
    .description('serve the skills over REST and MCP')
    .action(async (flags: Flags) => {
      const settings = readSettings(flags, process.env);
      const stopped = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
      const starting = Promise.all([import('../../app/server.ts'), import('../../core/telemetry.ts')]).then(
        ([{ startServer }, { batchedStdout }]) =>
          startServer({ settings, env: process.env, logStream: batchedStdout() }),
      );
      // A signal during startup waits for it. A failed start or reload is reported where it happens.
      process.on('SIGHUP', () => {
        starting
          .then(({ reload }) => reload({ who: 'system', from: 'SIGHUP' }, { allReplicas: false }))
          .catch(() => undefined);
      });
      const server = await starting;
      if (process.stderr.isTTY)
        console.error(`skillhost is listening on ${server.url}; API docs: ${server.url}/docs`);
      // The link is a credential, so it stays out of the log. If it cannot be stored, `sign-in` gives another.
      const link = await server.firstSignInLink().catch(() => undefined);
      if (link)
        console.error(`Sign in to the console (the link works once, until ${link.expires_at}):\n${link.url}`);
      else if (process.stderr.isTTY) console.error('To sign in to the console, run "skillhost sign-in".');
      await stopped;
      await server.close();
      setTimeout(() => process.exit(), LOG_FLUSH_TIMEOUT_MS).unref();
    });
}

export function reloadCommand(): Command {
  return clientCommand('reload')
    .description('reload the policy file, and the keys and variables that come from files')
    .action(async (flags: ClientFlags) => {
      const result = await new Client(flags).request<ReloadResult>('POST', '/v1/reload');
      if (flags.json) return printJson(result);
      const changed = result.changed_variables.join(', ') || 'none';
      print(`Reloaded. Changed variables: ${changed}. Load errors: ${result.load_errors}.`);
    });
}

interface McpFlags extends Flags {
  meta?: boolean;
  results?: boolean;
  tag?: string;
  context?: JsonObject;
  secrets?: string;
}

export function mcpCommand(): Command {
  return withSecrets(withSettings(localCommand('mcp'), ['workspaces']))
    .description('serve the skills to one MCP client, over standard input and output')
    .option(
      '--meta',
      'expose four tools that list, search, describe and invoke skills, instead of one tool per skill',
    )
    .option('--results', 'expose get_result even if no skill runs as a job')
    .option('--tag <tag>', 'list only the skills with this tag')
    .option('--context <json>', 'the value of ctx.context for every call', parseContext)
    .action(async ({ meta, results, tag, context, secrets, ...flags }: McpFlags) => {
      const { serveOverStdio } = await import('../../mcp/stdio.ts');
      const client = {
        options: { caller: LOCAL_CALLER, context, secrets: await readSecrets(secrets) },
        choice: { meta, results, tag },
        origin: 'skillhost://local',
      };
      // Here SIGHUP means that the client's terminal has closed.
      const stopped = new Promise((resolve) =>
        process.once('SIGTERM', resolve).once('SIGINT', resolve).once('SIGHUP', resolve),
      );
      await withHost(flags, async (service) => {
        showLoadErrors(service.registry.problems);
        await serveOverStdio(service, client, { input: process.stdin, output: process.stdout, stopped });
      });
    });
}

export function doctorCommand(): Command {
  return localCommand('doctor')
    .description('check the sandbox, the runtimes and the skills; exit 1 if the service could not start')
    .option('--json', 'print JSON')
    .action(async (flags: Flags & { json?: boolean }) => {
      const { diagnose } = await import('../doctor.ts');
      const settings = readSettings(flags, process.env);
      const report = await diagnose(settings, withFileVariables(process.env), (run) =>
        withCatalog(flags, async ({ registry, folders }) => {
          await folders.checkStartupCode();
          return run(registry.catalog);
        }),
      );
      if (flags.json) printJson(report);
      else printTable(report.checks.map(({ status, name, detail }) => [status, name, detail]));
      if (report.checks.some(({ status }) => status === 'failed')) process.exitCode = 1;
    });
}

export function moveCommand(): Command {
  return withSettings(new Command('move'), ['data', 'databaseUrl'])
    .description("copy a stopped service's data folder into an empty PostgreSQL database")
    .option('--json', 'print the number of copied rows as JSON')
    .action(async (flags: Flags & { json?: boolean }) => {
      const { data, databaseUrl } = readSettings(flags, process.env);
      if (!databaseUrl)
        throw new Error('Specify the database with --database-url or SKILLHOST_DATABASE_URL.');
      const { moveToPostgres } = await import('../../db/move-to-postgres.ts');
      const { MIGRATIONS } = await import('../../app/migrations.ts');
      const rows = await moveToPostgres({ dataDir: data, databaseUrl, migrations: MIGRATIONS });
      if (flags.json) return printJson({ rows });
      printTable([
        ['TABLE', 'ROWS'],
        ...Object.entries(rows).map(([table, count]) => [table, String(count)]),
      ]);
      print(
        '\nMoved. From now on, start the service with --database-url and give every replica the same keys.',
      );
    });
}
