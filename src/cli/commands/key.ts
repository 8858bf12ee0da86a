import { Command, Option } from 'commander';
import { OPERATOR_ROLES } from '../../core/call.ts';
import type { SignInLink } from '../../http/routes/sign-in.ts';
import type { KeyResponse } from '../../releases/keys.ts';
import { Client, clientCommand, type ClientFlags } from '../client.ts';
import { print, printJson, printTable } from '../output.ts';

export function keyCommand(): Command {
  const list = clientCommand('list')
    .description('list the named keys')
    .action(async (flags: ClientFlags) => {
      const response = await new Client(flags).request<{ keys: KeyResponse[] }>('GET', '/v1/keys');
      if (flags.json) return printJson(response);
      const rows = response.keys.map(({ name, role, created_at, created_by }) => [
        name,
        role,
        created_at,
        created_by,
      ]);
      printTable([['NAME', 'ROLE', 'CREATED', 'BY'], ...rows]);
    });
  const create = clientCommand('create')
    .description('create a named key and print it')
    .argument('<name>', 'whose key it is')
    .addOption(new Option('--role <role>', 'what it may do').choices(OPERATOR_ROLES).makeOptionMandatory())
    .action(async (name: string, flags: ClientFlags & { role: string }) => {
      const response = await new Client(flags).request<{ key: string }>('POST', '/v1/keys', {
        name,
        role: flags.role,
      });
      if (flags.json) printJson(response);
      else print(`Key (shown only once):\n${response.key}`);
    });
  const revoke = clientCommand('revoke')
    .description('revoke a named key, and end its sessions')
    .argument('<name>', "the key's name")
    .action(async (name: string, flags: ClientFlags) => {
      const response = await new Client(flags).request('DELETE', `/v1/keys/${encodeURIComponent(name)}`);
      if (flags.json) printJson(response);
      else print(`Revoked ${name}.`);
    });
  return new Command('key')
    .description('manage named keys and their roles')
    .addCommand(list, { isDefault: true })
    .addCommand(create)
    .addCommand(revoke);
}

export function signInCommand(): Command {
  return clientCommand('sign-in')
    .description('print a one-time link that signs a browser in to the console')
    .action(async (flags: ClientFlags) => {
      const link = await new Client(flags).request<SignInLink>('POST', '/v1/sign-in-links');
      if (flags.json) printJson(link);
      else print(link.url);
    });
}
