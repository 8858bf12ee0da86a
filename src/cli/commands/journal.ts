import { writeFile } from 'node:fs/promises';
import type { Command } from 'commander';
import { Failure } from '../../core/errors.ts';
import { stringifyJson } from '../../core/json.ts';
import { idOf, rangeOf } from '../../core/ref.ts';
import { casesFrom } from '../../rollout/journal/export.ts';
import type { JournalEntry } from '../../rollout/journal/journal.ts';
import type { ReplayReport, ReplayResult } from '../../rollout/journal/replay.ts';
import { countVerdicts } from '../../rollout/journal/verdicts.ts';
import { allPages, Client, clientCommand, type ClientFlags } from '../client.ts';
import { print, printJson, printTable } from '../output.ts';

interface FilterFlags extends ClientFlags {
  skill?: string;
  since?: string;
  code?: string;
  id?: string;
}

/** Few enough that a page of calls that all time out still answers before the client gives up. */
const REPLAY_PAGE = 16;

export function exportCommand(): Command {
  return withFilters(clientCommand('export'))
    .description('print the failed calls of the journal as test cases')
    .option('--as-recorded', 'have every case expect the error that was recorded')
    .option('--out <file>', 'write them to a file that does not exist yet')
    .action(async (ref: string | undefined, flags: FilterFlags & { asRecorded?: boolean; out?: string }) => {
      const client = new Client(flags);
      const entries = await allPages(async (cursor) => {
        const fields = Object.entries({ ...filtersOf(ref, flags), cursor }).filter(
          (field): field is [string, string] => !!field[1],
        );
        const path = `/v1/invocations?${new URLSearchParams(fields).toString()}`;
        const page = await client.request<{ invocations: JournalEntry[]; next_cursor: string | null }>(
          'GET',
          path,
        );
        return { ...page, items: page.invocations };
      });
      const omitted = entries.filter((entry) => entry.omitted).length;
      if (omitted > 0)
        console.error(`${omitted} failed calls are left out: their arguments were not recorded.`);
      const cases = casesFrom(entries, flags);
      if (flags.out === undefined) return printJson(cases);
      await writeFile(flags.out, `${stringifyJson(cases, 2)}\n`, { flag: 'wx' }).catch(
        ({ code }: NodeJS.ErrnoException) => {
          throw new Failure(
            'CONFLICT',
            `${flags.out} ${code === 'EEXIST' ? 'exists already' : `cannot be written (${code})`}.`,
          );
        },
      );
      print(`${cases.length} cases are in ${flags.out}.`);
    });
}

export function replayCommand(): Command {
  return withFilters(clientCommand('replay'))
    .description('run the failed calls of the journal again, with effects off')
    .requiredOption(
      '--against <ref>',
      'the version to run them on; by default they are the failures of its id',
    )
    .action(async (ref: string | undefined, flags: FilterFlags & { against: string }) => {
      const client = new Client(flags);
      let { against } = flags;
      const results = await allPages(async (cursor) => {
        const body = { ...filtersOf(ref, flags), against, cursor, limit: REPLAY_PAGE };
        const page = await client.request<ReplayReport>('POST', '/v1/replay', body);
        // Every page runs on the version that the first one found.
        against = page.against;
        if (process.stderr.isTTY) process.stderr.write(page.next_cursor ? '.' : '\r\x1b[K');
        return { ...page, items: page.results };
      });
      const counts = countVerdicts(results);
      if (flags.json) return printJson({ against, ...counts, results });
      printTable(
        results.map((result) => [
          result.verdict.replace('_', ' '),
          result.id,
          result.before.error.code,
          afterwards(result),
        ]),
      );
      const totals = Object.entries(counts).map(
        ([verdict, count]) => `${count} ${verdict.replace('_', ' ')}`,
      );
      print(`Against ${against}: ${totals.join(', ')}.`);
    });
}

function withFilters(command: Command): Command {
  return command
    .argument('[ref]', 'only the failures of this id or id@version')
    .option('--skill <ref>', 'the same as [ref]')
    .option('--since <time>', 'only those since an ISO 8601 time, or of the last 30m, 24h or 7d')
    .option('--code <code>', 'only those with this error code')
    .option('--id <id>', 'only this call');
}

function filtersOf(
  ref: string | undefined,
  { since, code, id, ...flags }: FilterFlags,
): Record<string, string | undefined> {
  const named = ref ?? flags.skill;
  return { skill: named && idOf(named), version: named && rangeOf(named), since, code, id };
}

function afterwards({ after, reason }: ReplayResult): string {
  if (reason !== undefined || !after) return reason ?? '';
  const text = 'error' in after ? `${after.error.code}: ${after.error.message}` : stringifyJson(after.data);
  return `→ ${text.slice(0, 120)}`;
}
