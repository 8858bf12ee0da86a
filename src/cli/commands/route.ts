import { InvalidArgumentError, type Command } from 'commander';
import type { Flags } from '../../app/settings.ts';
import { LOCAL_CALLER } from '../../core/caller.ts';
import { localCommand, withCatalog } from '../local.ts';
import { printJson, printTable } from '../output.ts';

export function routeCommand(): Command {
  return localCommand('route')
    .description('find the skills that fit a request')
    .argument('<text...>', 'the request, in plain words')
    .option('--limit <count>', 'how many to show', parseCount)
    .option('--json', 'print JSON')
    .action((words: string[], flags: Flags & { limit?: number; json?: boolean }) =>
      withCatalog(flags, async ({ registry, router }) => {
        const route = await router.route(registry.viewFor(LOCAL_CALLER), words.join(' '), flags.limit);
        if (flags.json) return printJson(route);
        printTable(
          route.matches.map(({ id, version, score, reason }) => [id, version, score.toFixed(2), reason]),
        );
        if (!route.confident) console.error('Not confident: probably no skill fits this request.');
        if (route.notice) console.error(route.notice);
      }),
    );
}

function parseCount(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('It must be a whole number, 1 or more.');
  return Number(text);
}
