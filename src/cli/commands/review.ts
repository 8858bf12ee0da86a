import { Command, Option } from 'commander';
import { Failure, messageOf } from '../../core/errors.ts';
import { parseJson, type Json } from '../../core/json.ts';
import type { Review, ReviewPage } from '../../store/reviews.ts';
import { allPages, Client, clientCommand, type ClientFlags } from '../client.ts';
import { print, printJson, printTable } from '../output.ts';
import { readInput } from '../run-arguments.ts';

interface ListFlags extends ClientFlags {
  status: string;
  skill?: string;
}

export function reviewCommand(): Command {
  const list = clientCommand('list')
    .description('list the cases, newest first')
    .addOption(new Option('--status <status>').choices(['open', 'resolved', 'dismissed']).default('open'))
    .option('--skill <id>', 'only those of this skill')
    .action(listReviews);
  const show = oneReview('show', "print a case: the input, the model's answer and what was wrong").action(
    async (id: string, flags: ClientFlags) => printJson(await new Client(flags).request('GET', pathOf(id))),
  );
  const resolve = oneReview('resolve', 'close a case with the right output')
    .requiredOption('--output <json>', 'the right output: JSON, @FILE, or - for standard input')
    .action(async (id: string, flags: ClientFlags & { output: string }) =>
      close(flags, `${pathOf(id)}/resolve`, { output: await readOutput(flags.output) }),
    );
  const dismiss = oneReview('dismiss', 'close a case with no output').action(
    (id: string, flags: ClientFlags) => close(flags, `${pathOf(id)}/dismiss`),
  );
  const exportCase = oneReview('export', 'print a resolved case as a test case').action(
    async (id: string, flags: ClientFlags) =>
      printJson(await new Client(flags).request('GET', `${pathOf(id)}/case`)),
  );
  const review = new Command('review').description(
    "work through the cases in which a model's answer was refused",
  );
  for (const command of [list, show, resolve, dismiss, exportCase])
    review.addCommand(command, { isDefault: command === list });
  return review;
}

function oneReview(name: string, description: string): Command {
  return clientCommand(name).description(description).argument('<id>', "the review's id");
}

function pathOf(id: string): string {
  return `/v1/reviews/${encodeURIComponent(id)}`;
}

async function listReviews(flags: ListFlags): Promise<void> {
  const client = new Client(flags);
  const query = new URLSearchParams({ status: flags.status, ...(flags.skill && { skill: flags.skill }) });
  const reviews = await allPages(async (cursor) => {
    if (cursor) query.set('cursor', cursor);
    const page = await client.request<ReviewPage>('GET', `/v1/reviews?${query.toString()}`);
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
      error?.message.slice(0, 160) ?? `(${omitted})`,
    ]),
  ]);
}

async function close(flags: ClientFlags, path: string, body?: object): Promise<void> {
  const review = await new Client(flags).request<Review>('POST', path, body);
  if (flags.json) printJson(review);
  else print(`${review.id} is ${review.status}.`);
}

async function readOutput(given: string): Promise<Json> {
  const text = await readInput(given);
  try {
    return parseJson(text);
  } catch (error) {
    throw new Failure('INVALID_PARAMS', `--output is not JSON: ${messageOf(error)}`);
  }
}
