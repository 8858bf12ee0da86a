import { Command } from 'commander';
import { readSettings, SETTINGS, type Flags, type Settings } from '../../app/settings.ts';
import { withSettings } from '../options.ts';

/** For the log's reader to take what is left. One that has stalled must not keep the process. */
const LAST_LINES_MS = 2000;

export function serveCommand(): Command {
  return withSettings(new Command('serve'), Object.keys(SETTINGS) as (keyof Settings)[])
    .description('serve the skills over REST and MCP')
    .action(async (flags: Flags) => {
      const settings = readSettings(flags, process.env);
      const stopped = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
      const { startServer } = await import('../../app/server.ts');
      const { batchedStdout } = await import('../../telemetry/stdout.ts');
      const logStream = batchedStdout();
      const server = await startServer({ settings, env: process.env, logStream });
      if (process.stderr.isTTY) console.error(`skillhost is at ${server.url}; browse ${server.url}/docs`);
      await stopped;
      await server.close();
      setTimeout(() => process.exit(), LAST_LINES_MS).unref();
    });
}
