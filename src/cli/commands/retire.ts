import type { Command } from 'commander';
import { Failure } from '../../core/errors.ts';
import { idOf, rangeOf } from '../../core/ref.ts';
import type { VersionId } from '../../registry/rollout-state.ts';
import type { StatusAnswer } from '../../rollout/versions.ts';
import { Client, clientCommand, type ClientFlags } from '../client.ts';
import { print, printJson } from '../output.ts';
import { skillPath } from './release.ts';

const STATUS_COMMANDS = {
  deprecate: 'mark a version as deprecated; it still runs',
  revoke: 'stop a version for everyone, pinned agents too',
  reinstate: 'take back a deprecation or revocation',
};

export function retireCommands(): Command[] {
  return [...Object.entries(STATUS_COMMANDS).map(statusCommand), removeCommand()];
}

function statusCommand([name, description]: [string, string]): Command {
  const command = clientCommand(name).description(description).argument('<ref>', 'id@version');
  if (name !== 'reinstate') command.option('--reason <text>', 'shown to callers');
  return command.action(async (ref: string, { reason, ...flags }: ClientFlags & { reason?: string }) => {
    const answer = await new Client(flags).request<StatusAnswer>('POST', `${versionPath(ref)}/${name}`, {
      reason,
    });
    const { id, version, status, agents } = answer;
    if (flags.json) printJson(answer);
    else
      print(
        `${id}@${version} is ${status}.${agents.length > 0 ? ` It is pinned by ${agents.join(', ')}.` : ''}`,
      );
  });
}

function removeCommand(): Command {
  return clientCommand('remove')
    .description('remove a published version or pack that nothing uses')
    .argument('<ref>', "id@version, or with --pack a pack's name")
    .option('--pack', 'remove a pack, all or nothing')
    .action(async (ref: string, flags: ClientFlags & { pack?: boolean }) => {
      const path = flags.pack ? `/v1/packs/${encodeURIComponent(ref)}` : versionPath(ref);
      const answer = await new Client(flags).request<{ removed: VersionId[] }>('DELETE', path);
      if (flags.json) printJson(answer);
      else for (const { id, version } of answer.removed) print(`removed ${id}@${version}`);
    });
}

function versionPath(ref: string): string {
  const [id, version] = [idOf(ref), rangeOf(ref)];
  if (!version) throw new Failure('INVALID_PARAMS', `Name one version, as in ${id}@1.0.0.`);
  return skillPath(id, `versions/${encodeURIComponent(version)}`);
}
