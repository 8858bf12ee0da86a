import { Command } from 'commander';
import { stringifyJson } from '../../core/json.ts';
import type { Approval, Decision } from '../../jobs/approvals.ts';
import { allPages, Client, clientCommand, type ClientFlags } from '../client.ts';
import { print, printJson, printLines } from '../output.ts';

export function approvalCommand(): Command {
  const list = clientCommand('list')
    .description('show the calls that wait for approval')
    .action(listApprovals);
  return new Command('approval')
    .description('list, approve and deny the calls that wait for a person')
    .addCommand(list)
    .addCommand(decisionCommand('approve', 'let a waiting call run'))
    .addCommand(decisionCommand('deny', 'fail a waiting call'));
}

async function listApprovals(flags: ClientFlags): Promise<void> {
  const client = new Client(flags);
  const approvals = await allPages(async (cursor) => {
    const page = await client.request<{ approvals: Approval[]; next_cursor: string | null }>(
      'GET',
      `/v1/approvals${cursor ? `?cursor=${cursor}` : ''}`,
    );
    return { items: page.approvals, next_cursor: page.next_cursor };
  });
  if (flags.json) return printJson({ approvals });
  if (approvals.length === 0) console.error('No call waits for approval.');
  for (const { id, skill, version, caller, expires_at, input, context, files, redacted } of approvals) {
    print(`${id}  ${skill}@${version}  from ${caller}  until ${expires_at}`);
    for (const [name, value] of Object.entries({ input, context, files, redacted }))
      if (value && Object.keys(value).length > 0) printLines(`  ${name}: ${stringifyJson(value)}`);
  }
}

function decisionCommand(decision: Decision['decision'], description: string): Command {
  return clientCommand(decision)
    .description(description)
    .argument('<id>', "the approval's id")
    .option('--comment <text>', 'the reason, for the audit log; the caller sees that of a denial')
    .action(async (id: string, { comment, ...flags }: ClientFlags & { comment?: string }) => {
      const path = `/v1/approvals/${encodeURIComponent(id)}`;
      const approval = await new Client(flags).request<Approval>('POST', path, { decision, comment });
      if (flags.json) printJson(approval);
      else print(`${approval.status}: ${approval.skill}@${approval.version}, job ${approval.call_id}`);
    });
}
