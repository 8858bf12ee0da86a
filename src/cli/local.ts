import { Command } from 'commander';
import type { Host, Service, ServiceOptions } from '../app/service.ts';
import { type Flags, readSettings } from '../app/settings.ts';
import { withSettings } from './options.ts';

type Action<Target, Result> = (target: Target) => Result | Promise<Result>;

/** Creates a command that reads the skill folders directly, without a server. */
export function localCommand(name: string): Command {
  return withSettings(new Command(name), ['skills', 'data', 'policy', 'sandbox', 'databaseUrl', 'logLevel']);
}

/** Builds the service, runs `action`, then closes the service. */
export async function withService<Result>(
  flags: Flags,
  action: Action<Service, Result>,
  { runsSkills = true, watch = false } = {},
): Promise<Result> {
  const { buildService } = await import('../app/service.ts');
  return runAndClose(await buildService({ ...serviceOptions(flags), watch, runsSkills }), action);
}

/** Like `withService`, for commands that do not run skills. */
export function withCatalog<Result>(flags: Flags, action: Action<Service, Result>): Promise<Result> {
  return withService(flags, action, { runsSkills: false });
}

/** Like `withService`, for long-running commands: adds jobs and file watching. */
export async function withHost(flags: Flags, action: Action<Host, void>): Promise<void> {
  const { buildHost } = await import('../app/service.ts');
  return runAndClose(await buildHost(serviceOptions(flags)), action);
}

/** Logs go to standard error, and only if a log level is set. */
function serviceOptions(flags: Flags): Omit<ServiceOptions, 'watch'> {
  const env = { SKILLHOST_LOG_LEVEL: 'silent', ...process.env };
  return { settings: readSettings(flags, env), env, logStream: process.stderr };
}

async function runAndClose<Target extends Service, Result>(
  target: Target,
  action: Action<Target, Result>,
): Promise<Result> {
  try {
    return await action(target);
  } finally {
    await target.close();
  }
}
