import { Command } from 'commander';
import type { Host, Service, ServiceOptions } from '../app/service.ts';
import { type Flags, readSettings } from '../app/settings.ts';
import { withSettings } from './options.ts';

type Work<Parts, Result> = (parts: Parts) => Result | Promise<Result>;

/** A command that works on the skill folders itself, with no server. */
export function localCommand(name: string): Command {
  return withSettings(new Command(name), ['skills', 'data', 'policy', 'sandbox', 'databaseUrl', 'logLevel']);
}

/** Builds the service for one piece of work. */
export async function withService<Result>(
  flags: Flags,
  work: Work<Service, Result>,
  runsSkills = true,
): Promise<Result> {
  const { buildService } = await import('../app/service.ts');
  return use(await buildService({ ...optionsOf(flags), watch: false, runsSkills }), work);
}

/** The same for work that runs no skill. */
export function withCatalog<Result>(flags: Flags, work: Work<Service, Result>): Promise<Result> {
  return withService(flags, work, false);
}

/** The same for work that lasts. */
export async function withHost(flags: Flags, work: Work<Host, void>): Promise<void> {
  const { buildHost } = await import('../app/service.ts');
  return use(await buildHost(optionsOf(flags)), work);
}

/** The log goes to standard error, and only if a level was asked for. */
function optionsOf(flags: Flags): Omit<ServiceOptions, 'watch'> {
  const env = { SKILLHOST_LOG_LEVEL: 'silent', ...process.env };
  return { settings: readSettings(flags, env), env, logStream: process.stderr };
}

async function use<Parts extends Service, Result>(parts: Parts, work: Work<Parts, Result>): Promise<Result> {
  try {
    return await work(parts);
  } finally {
    await parts.close();
  }
}
