import { Command } from 'commander';
import type { Service } from '../app/service.ts';
import { readSettings, type Flags } from '../app/settings.ts';
import { withSettings } from './options.ts';

/** A command that works on the skill folders itself, with no server. */
export function localCommand(name: string): Command {
  return withSettings(new Command(name), ['skills', 'data', 'policy', 'sandbox', 'databaseUrl', 'logLevel']);
}

/** Builds the service for one piece of work. Its log goes to standard error, and only if a level was asked for. */
export async function withService<Result>(
  flags: Flags,
  work: (service: Service) => Result | Promise<Result>,
  { watch = false, runsSkills }: { watch?: boolean; runsSkills?: boolean } = {},
): Promise<Result> {
  const env = { SKILLHOST_LOG_LEVEL: 'silent', ...process.env };
  const { buildService } = await import('../app/service.ts');
  const service = await buildService({
    settings: readSettings(flags, env),
    env,
    logStream: process.stderr,
    watch,
    runsSkills,
  });
  try {
    return await work(service);
  } finally {
    await service.close();
  }
}

/** The same for work that runs no skill. */
export function withCatalog<Result>(flags: Flags, work: (service: Service) => Result | Promise<Result>): Promise<Result> {
  return withService(flags, work, { runsSkills: false });
}
