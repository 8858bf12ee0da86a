import { writeFile } from 'node:fs/promises';
import { Command, Option } from 'commander';
import { Failure, messageOf } from '../../core/errors.ts';
import { type Json, parseJson, stringifyJson } from '../../core/json.ts';
import { idOf, rangeOf } from '../../core/ref.ts';
import type { JournalEntry } from '../../history/journal.ts';
import type { CallRecord } from '../../history/recent-calls.ts';
import type { ReplayReport, ReplayResult } from '../../history/replay.ts';
import type { Review, ReviewPage } from '../../history/reviews.ts';
import { headOf } from '../../schema/values.ts';
import { allPages, Client, clientCommand, type ClientFlags, queryOf } from '../client.ts';
import { readInput } from '../options.ts';
import { print, printJson, printLines, printTable } from '../output.ts';

interface FilterFlags extends ClientFlags {
  skill?: string;
  since?: string;
  code?: string;
  id?: string;
}

/** Small enough to finish before the client's timeout, even if every call in the page times out. */
const REPLAY_PAGE_SIZE = 16;

export function logsCommand(): Command {
  return clientCommand('logs')
    .description('show what a recent or failed call printed, with its error and stack')
    .argument('<id>', "the call's id")
    .action(async (id: string, flags: ClientFlags) => {
      const record = await new Client(flags).request<CallRecord>(
        'GET',
        `/v1/calls/${encodeURIComponent(id)}`,
      );
      if (flags.json) return printJson(record);
      for (const { id, skill, version, execution_ms, logs = [], error, stack } of record.timeline) {
        printLines(
          `${skill}${version ? `@${version}` : ''} ${error ? 'failed' : 'succeeded'} in ${execution_ms} ms (${id})`,
        );
        const lines = [
          ...logs.map(({ level, message }) => `${level.padEnd(5)} ${message}`),
          error && `${error.code}: ${error.message}`,
          stack,
        ];
        for (const line of lines) if (line) printLines(line.replace(/^/gm, '  '));
      }
      if (record.omitted === 'not_recorded') console.error('The output of this call is not recorded.');
      if (record.truncated)
        console.error('Some sub-calls or lines were left out. The log of the service has more.');
    });
}

export function exportCommand(): Command {
  return withFilters(clientCommand('export'))
    .description('export failed calls from the journal as test cases')
    .option('--as-recorded', 'make each case expect the recorded error')
    .option('--out <file>', 'write the cases to a new file')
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
        console.error(`Skipped ${omitted} failed calls because their arguments were not recorded.`);
      const incomplete = entries.filter((entry) => entry.redacted ?? entry.had_secrets).length;
      if (incomplete > 0)
        console.error(
          `${incomplete} failed calls had credentials, which are not recorded. Add test values to their cases.`,
        );
      const { exportCases } = await import('../../history/replay.ts');
      const cases = exportCases(entries, flags);
      if (flags.out === undefined) return printJson(cases);
      await writeFile(flags.out, `${stringifyJson(cases, 2)}\n`, { flag: 'wx' }).catch(
        ({ code }: NodeJS.ErrnoException) => {
          throw new Failure(
            'CONFLICT',
            `${flags.out} ${code === 'EEXIST' ? 'already exists' : `cannot be written (${code})`}.`,
          );
        },
      );
      print(`Wrote ${cases.length} cases to ${flags.out}.`);
    });
}

export function replayCommand(): Command {
  return withFilters(clientCommand('replay'))
    .description('rerun failed calls from the journal with side effects disabled')
    .requiredOption(
      '--against <ref>',
      'the version to run them on; by default, the failed calls of that skill are replayed',
    )
    .action(async (ref: string | undefined, flags: FilterFlags & { against: string }) => {
      const client = new Client(flags);
      let { against } = flags;
      const results = await allPages(async (cursor) => {
        const body = { ...filtersOf(ref, flags), against, cursor, limit: REPLAY_PAGE_SIZE };
        const page = await client.request<ReplayReport>('POST', '/v1/replay', body);
        // Use the version that the first page resolved for all later pages.
        against = page.against;
        if (process.stderr.isTTY) process.stderr.write(page.next_cursor ? '.' : '\r\x1b[K');
        return { ...page, items: page.results };
      });
      const { countVerdicts } = await import('../../history/replay.ts');
      const counts = countVerdicts(results);
      if (flags.json) return printJson({ against, ...counts, results });
      printTable(
        results.map((result) => [
          result.verdict.replace('_', ' '),
          result.id,
          result.before.error.code,
          describeReplay(result),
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
    .argument('[ref]', 'only failed calls of this id or id@version')
    .option('--skill <ref>', 'same as [ref]')
    .option('--since <time>', 'only calls since an ISO 8601 time, or in the last 30m, 24h or 7d')
    .option('--code <code>', 'only calls with this error code')
    .option('--id <id>', 'only this call');
}

function filtersOf(
  ref: string | undefined,
  { since, code, id, ...flags }: FilterFlags,
): Record<string, string | undefined> {
  const named = ref ?? flags.skill;
  return { skill: named && idOf(named), version: named && rangeOf(named), since, code, id };
}

function describeReplay({ after, reason }: ReplayResult): string {
  if (reason !== undefined || !after) return reason ?? '';
  const text = 'error' in after ? `${after.error.code}: ${after.error.message}` : stringifyJson(after.data);
  return `→ ${headOf(text, 120)}`;
}

interface ListFlags extends ClientFlags {
  status: string;
  skill?: string;
}

export function reviewCommand(): Command {
  const list = clientCommand('list')
    .description('list reviews, newest first')
    .addOption(new Option('--status <status>').choices(['open', 'resolved', 'dismissed']).default('open'))
    .option('--skill <id>', 'only reviews of this skill')
    .action(listReviews);
  const show = reviewSubcommand(
    'show',
    "print a review: the input, the model's output and why it was rejected",
  ).action(async (id: string, flags: ClientFlags) =>
    printJson(await new Client(flags).request('GET', reviewPath(id))),
  );
  const resolve = reviewSubcommand('resolve', 'close a review with the correct output')
    .requiredOption('--output <json>', 'the correct output: JSON, @FILE, or - for standard input')
    .action(async (id: string, flags: ClientFlags & { output: string }) =>
      closeReview(flags, `${reviewPath(id)}/resolve`, { output: await readOutput(flags.output) }),
    );
  const dismiss = reviewSubcommand('dismiss', 'close a review without an output').action(
    (id: string, flags: ClientFlags) => closeReview(flags, `${reviewPath(id)}/dismiss`),
  );
  const exportCase = reviewSubcommand('export', 'print a resolved review as a test case').action(
    async (id: string, flags: ClientFlags) =>
      printJson(await new Client(flags).request('GET', `${reviewPath(id)}/case`)),
  );
  const review = new Command('review').description('review model outputs that were rejected');
  for (const command of [list, show, resolve, dismiss, exportCase])
    review.addCommand(command, { isDefault: command === list });
  return review;
}

function reviewSubcommand(name: string, description: string): Command {
  return clientCommand(name).description(description).argument('<id>', "the review's id");
}

function reviewPath(id: string): string {
  return `/v1/reviews/${encodeURIComponent(id)}`;
}

async function listReviews(flags: ListFlags): Promise<void> {
  const client = new Client(flags);
  const reviews = await allPages(async (cursor) => {
    const query = queryOf({ status: flags.status, skill: flags.skill || undefined, cursor });
    const page = await client.request<ReviewPage>('GET', `/v1/reviews?${query}`);
    return { ...page, items: page.reviews };
  });
  if (flags.json) return printJson({ reviews });
  if (reviews.length === 0) return print(`No ${flags.status} reviews.`);
  printTable([
    ['ID', 'SKILL', 'CREATED', 'PROBLEM'],
    ...reviews.map(({ id, skill, version, created_at, error, omitted }) => [
      id,
      `${skill}@${version}`,
      created_at,
      error ? headOf(error.message, 160) : `(${omitted})`,
    ]),
  ]);
}

async function closeReview(flags: ClientFlags, path: string, body?: object): Promise<void> {
  const review = await new Client(flags).request<Review>('POST', path, body);
  if (flags.json) printJson(review);
  else print(`${review.id} is ${review.status}.`);
}

async function readOutput(option: string): Promise<Json> {
  const text = await readInput(option);
  try {
    return parseJson(text);
  } catch (error) {
    throw new Failure('INVALID_PARAMS', `--output is not JSON: ${messageOf(error)}`);
  }
}
