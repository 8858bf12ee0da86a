import { createWriteStream } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { argumentsText } from '../../core/arguments.ts';
import type { CallEvent } from '../../core/call.ts';
import { Failure } from '../../core/errors.ts';
import { parseJson } from '../../core/json.ts';
import type { Succeeded } from '../../core/outcome.ts';
import type { FinishedJob, Job, JobSummary, PendingJob } from '../../jobs/job.ts';
import type { JobFilter } from '../../jobs/queries.ts';
import { Client, clientCommand, type ClientFlags, queryOf } from '../client.ts';
import {
  readAttachments,
  readSecrets,
  runArguments,
  type RunOptions,
  withRunOptions,
  withSaveTo,
} from '../options.ts';
import { printJson, printTable, ProgressBar } from '../output.ts';

interface SubmitFlags extends ClientFlags, RunOptions {
  detach?: boolean;
  idempotencyKey?: string;
}

type FilterFlags = ClientFlags & JobFilter;

/** A broken event stream is reconnected for long enough to cover a restart of the service. */
const RECONNECT = { delayMs: 500, attempts: 120 };

export function jobCommand(): Command {
  const submit = withRunOptions(clientCommand('submit'))
    .description('run a skill as a job, show its progress, and print the result')
    .option('--detach', 'print the accepted job without waiting for it')
    .option('--idempotency-key <key>', 'repeating a request with the same key does not run the skill again')
    .action(submitJob);
  const follow = withSaveTo(jobSubcommand('follow', "show a job's progress, and print the result")).action(
    (id: string, flags: SubmitFlags) => followToEnd(new Client(flags, 'caller'), id, flags),
  );
  const show = jobSubcommand('show', "print a job's current state").action(
    async (id: string, flags: ClientFlags) =>
      printJson(await new Client(flags, 'caller').request('GET', jobPath(id))),
  );
  const list = withFilter(clientCommand('list'))
    .description("list jobs, newest first; needs an operator's key")
    .option('--limit <count>', 'how many to list, up to 1000', '100')
    .action(listJobs);
  const cancel = withFilter(clientCommand('cancel'))
    .description('cancel one job or, with the admin key, all that match a filter')
    .argument('[id]', "the job's id")
    .option('--all', 'cancel every unfinished job')
    .action(cancelJobs);
  const pause = withFilter(clientCommand('pause'))
    .description('keep unfinished jobs from starting; needs the admin key')
    .action((flags: FilterFlags) => controlJobs('pause', flags));
  const resume = withFilter(clientCommand('resume'))
    .description('resume paused jobs, such as those of a restored database; needs the admin key')
    .action((flags: FilterFlags) => controlJobs('resume', flags));
  const job = new Command('job').description(
    'submit, follow, list, pause and cancel jobs on a running service',
  );
  for (const command of [submit, follow, show, list, cancel, pause, resume]) job.addCommand(command);
  return job;
}

function withFilter(command: Command): Command {
  return command
    .option('--status <status>', 'only jobs with this status, such as queued or waiting')
    .option('--skill <id>', "only this skill's jobs")
    .option('--caller <caller>', "only this caller's jobs, such as api or agent:NAME")
    .option('--uses <id@version>', 'only jobs that run this version, themselves or in a step');
}

function filterOf({ status, skill, caller, uses }: JobFilter): Record<string, string | undefined> {
  return { status, skill, caller, uses };
}

async function listJobs(flags: FilterFlags & { limit: string }): Promise<void> {
  const query = queryOf({ ...filterOf(flags), limit: flags.limit });
  const page = await new Client(flags).request<{ jobs: JobSummary[]; next_cursor: string | null }>(
    'GET',
    `/v1/jobs?${query}`,
  );
  if (flags.json) return printJson(page);
  if (page.jobs.length === 0) return console.error('No jobs.');
  printTable([
    ['ID', 'SKILL', 'STATUS', 'CALLER', 'CREATED'],
    ...page.jobs.map(({ id, skill, version, status, paused, caller, created_at }) => [
      id,
      `${skill}@${version}`,
      paused ? `${status}, paused` : status,
      caller,
      created_at,
    ]),
  ]);
  if (page.next_cursor) console.error('There are more. Raise --limit, or add a filter.');
}

async function cancelJobs(id: string | undefined, flags: FilterFlags & { all?: boolean }): Promise<void> {
  const selectsMany = !!flags.all || queryOf(filterOf(flags)) !== '';
  if (selectsMany === (id !== undefined))
    throw new Failure('INVALID_PARAMS', "Give either a job's id, or a filter or --all.");
  if (id === undefined) return controlJobs('cancel', flags);
  printJson(await new Client(flags, 'caller').request('DELETE', jobPath(id)));
}

async function controlJobs(action: 'cancel' | 'pause' | 'resume', flags: FilterFlags): Promise<void> {
  printJson(await new Client(flags).request('POST', `/v1/jobs/${action}`, filterOf(flags)));
}

function jobSubcommand(name: string, description: string): Command {
  return clientCommand(name).description(description).argument('<id>', "the job's id");
}

async function submitJob(ref: string, words: string[], flags: SubmitFlags): Promise<void> {
  const client = new Client(flags, 'caller');
  const input = argumentsText(await runArguments(flags.input, words));
  const files = (await readAttachments(flags.attach)).map(
    ({ path, content }) => [path, { base64: content.toString('base64') }] as const,
  );
  const job = await client.request<Job>(
    'POST',
    `/v1/skills/${encodeURIComponent(ref)}/invoke`,
    {
      input,
      context: flags.context,
      secrets: await readSecrets(flags.secrets, flags.secret),
      files: Object.fromEntries(files),
    },
    { prefer: 'respond-async', ...(flags.idempotencyKey && { 'idempotency-key': flags.idempotencyKey }) },
  );
  if (flags.detach) return printJson(job);
  console.error(`Accepted as ${job.id}. The job keeps running if you exit.`);
  await followToEnd(client, job.id, flags);
}

async function followToEnd(client: Client, id: string, { saveTo }: RunOptions): Promise<void> {
  const job = await followJob(client, id);
  printJson(job);
  if (!job.success) process.exitCode = 1;
  else if (saveTo) await saveJobFiles(client, job, saveTo);
}

function jobPath(id: string): string {
  return `/v1/invocations/${encodeURIComponent(id)}`;
}

/** Shows a job's progress and log until it finishes. */
async function followJob(client: Client, id: string): Promise<FinishedJob> {
  const { EventSourceParserStream } = await import('eventsource-parser/stream');
  // Fail immediately on a wrong id, key or URL instead of retrying.
  await client.request('GET', jobPath(id));
  const bar = new ProgressBar();
  let lastId = '0';

  async function read(): Promise<FinishedJob | undefined> {
    const { ok, body } = await client.send('GET', `${jobPath(id)}/events`, undefined, {
      'last-event-id': lastId,
    });
    if (!ok || !body) return void (await body?.cancel());
    const messages = body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
    for await (const { id: seq, event: type, data } of messages) {
      attemptsLeft = RECONNECT.attempts;
      lastId = seq ?? lastId;
      if (type === 'result') return parseJson(data, Infinity) as unknown as FinishedJob;
      const { approval } = JSON.parse(data) as PendingJob;
      if (approval)
        bar.show({ type: 'log', level: 'info', message: `Waiting for the approval ${approval.id}.` });
      if (type !== 'status') bar.show({ ...JSON.parse(data), type } as CallEvent);
    }
  }

  let attemptsLeft = RECONNECT.attempts;
  try {
    for (; attemptsLeft > 0; attemptsLeft--, await sleep(RECONNECT.delayMs)) {
      const job = await read().catch(() => undefined);
      if (job) return job;
    }
    throw new Failure(
      'UNAVAILABLE',
      `Lost the connection to ${client.url}. Resume with "skillhost job follow ${id}".`,
    );
  } finally {
    bar.end();
  }
}

async function saveJobFiles(client: Client, { id, files = [] }: Succeeded, folder: string): Promise<void> {
  for (const path of new Set(files.map((file) => file.path))) {
    const response = await client.send('GET', `${jobPath(id)}/files/${encodeURIComponent(path)}`);
    if (!response.ok || !response.body) throw new Failure('NOT_FOUND', `${path} could not be downloaded.`);
    // Resolve against `/` first, so that a path from the server cannot escape the folder.
    const file = join(folder, join('/', path));
    await mkdir(dirname(file), { recursive: true });
    await pipeline(response.body, createWriteStream(file));
  }
}
