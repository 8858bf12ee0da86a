import { Command, Option } from 'commander';
import { stringifyJson } from '../../core/json.ts';
import type { Approval, Decision } from '../../jobs/approvals.ts';
import { APPROVAL_STATUSES } from '../../jobs/tables.ts';
import { allPages, Client, clientCommand, type ClientFlags, queryOf } from '../client.ts';
import { print, printJson, printLines } from '../output.ts';

type ListFlags = ClientFlags & Partial<Record<'status' | 'skill' | 'caller' | 'job', string>>;

const PAGE_SIZE = '1000';

export function approvalCommand(): Command {
  const list = clientCommand('list')
    .description('show the calls that wait for approval')
    .addOption(new Option('--status <status>', 'show those with another status').choices(APPROVAL_STATUSES))
    .option('--skill <id>', 'only calls to this skill')
    .option('--caller <caller>', "only this caller's, such as api or agent:NAME")
    .option('--job <id>', "only this job's")
    .action(listApprovals);
  return new Command('approval')
    .description('list, approve and deny the calls that wait for a person')
    .addCommand(list)
    .addCommand(decisionCommand('approve', 'let a waiting call run'))
    .addCommand(decisionCommand('deny', 'fail a waiting call'));
}

async function listApprovals({ status, skill, caller, job, ...flags }: ListFlags): Promise<void> {
  const client = new Client(flags);
  const approvals = await allPages(async (cursor) => {
    const query = queryOf({ status, skill, caller, call_id: job, limit: PAGE_SIZE, cursor });
    const page = await client.request<{ approvals: Approval[]; next_cursor: string | null }>(
      'GET',
      `/v1/approvals?${query}`,
    );
    return { items: page.approvals, next_cursor: page.next_cursor };
  });
  if (flags.json) return printJson({ approvals });
  if (approvals.length === 0) console.error(`No ${status ?? 'pending'} approvals.`);
  approvals.forEach(printApproval);
}

function printApproval(approval: Approval): void {
  const { id, skill, version, caller, status, call_id, input, context, files, redacted, comment } = approval;
  const state =
    status === 'pending'
      ? `until ${approval.expires_at}`
      : `${status} by ${approval.decided_by} at ${approval.decided_at}`;
  printLines(`${id}  ${skill}@${version}  from ${caller}  ${state}`);
  print(`  job: ${call_id}`);
  for (const [name, value] of Object.entries({ input, context, files, redacted, comment }))
    if (value && Object.keys(value).length > 0) printLines(`  ${name}: ${stringifyJson(value)}`);
}

function decisionCommand(decision: Decision['decision'], description: string): Command {
  return clientCommand(decision)
    .description(description)
    .argument('<id...>', 'the ids of one or more approvals')
    .option('--comment <text>', 'the reason, for the audit log; the caller sees that of a denial')
    .action(async (ids: string[], { comment, ...flags }: ClientFlags & { comment?: string }) => {
      const client = new Client(flags);
      for (const id of ids) {
        const path = `/v1/approvals/${encodeURIComponent(id)}`;
        const approval = await client.request<Approval>('POST', path, { decision, comment });
        if (flags.json) printJson(approval);
        else print(`${approval.status}: ${approval.skill}@${approval.version}, job ${approval.call_id}`);
      }
    });
}
