import { Command } from 'commander';
import { argumentsText } from '../../core/arguments.ts';
import type { Job } from '../../jobs/job.ts';
import { Client, clientCommand, type ClientFlags } from '../client.ts';
import { followJob, jobPath, saveJobFiles } from '../follow-job.ts';
import { printJson } from '../output.ts';
import { runArguments } from '../run-arguments.ts';
import { readAttachments, withRunOptions, withSaveTo, type RunOptions } from '../run-options.ts';

interface SubmitFlags extends ClientFlags, RunOptions {
  detach?: boolean;
  idempotencyKey?: string;
}

export function jobCommand(): Command {
  const submit = withRunOptions(clientCommand('submit'))
    .description('run a skill as a job, show its progress, and print the result')
    .option('--detach', 'print the accepted job, and do not wait')
    .option('--idempotency-key <key>', 'a repeat with this key runs nothing')
    .action(submitJob);
  const follow = withSaveTo(oneJob('follow', "show a job's progress, and print the result")).action(
    (id: string, flags: SubmitFlags) => followToEnd(new Client(flags, 'caller'), id, flags),
  );
  const show = oneJob('show', 'print a job as it stands').action(async (id: string, flags: ClientFlags) =>
    printJson(await new Client(flags, 'caller').request('GET', jobPath(id))),
  );
  const cancel = oneJob('cancel', 'stop a job').action(async (id: string, flags: ClientFlags) =>
    printJson(await new Client(flags, 'caller').request('DELETE', jobPath(id))),
  );
  const job = new Command('job').description('submit, follow and cancel jobs on a running service');
  for (const command of [submit, follow, show, cancel]) job.addCommand(command);
  return job;
}

function oneJob(name: string, description: string): Command {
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
    { input, files: Object.fromEntries(files) },
    { prefer: 'respond-async', ...(flags.idempotencyKey && { 'idempotency-key': flags.idempotencyKey }) },
  );
  if (flags.detach) return printJson(job);
  console.error(`Accepted as ${job.id}. It goes on if you leave.`);
  await followToEnd(client, job.id, flags);
}

async function followToEnd(client: Client, id: string, { saveTo }: RunOptions): Promise<void> {
  const job = await followJob(client, id);
  printJson(job);
  if (!job.success) process.exitCode = 1;
  else if (saveTo) await saveJobFiles(client, job, saveTo);
}
