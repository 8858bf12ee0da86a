import { Command } from 'commander';
import { idOf, rangeOf } from '../../core/ref.ts';
import type { AgentResponse } from '../../releases/agents.ts';
import { Client, clientCommand, type ClientFlags } from '../client.ts';
import { print, printJson, printTable } from '../output.ts';

type AgentWithKey = AgentResponse & { key?: string };

export function agentCommand(): Command {
  const set = agentSubcommand(
    'set',
    'create an agent and print its key, or update the pins of an existing agent',
  )
    .aliases(['create', 'add'])
    .argument('<pins...>', 'each as id, id@1.2.0 or id@RANGE')
    .option('--workspaces', 'let the agent use workspaces')
    .action(async (name: string, pins: string[], flags: ClientFlags & { workspaces?: boolean }) => {
      const skills = Object.fromEntries(pins.map((pin) => [idOf(pin), rangeOf(pin) || 'latest']));
      printAgent(
        await new Client(flags).request('PUT', agentPath(name), { skills, workspaces: flags.workspaces }),
        flags,
      );
    });
  const show = agentSubcommand('show', "print an agent's pins").action(
    async (name: string, flags: ClientFlags) =>
      printAgent(await new Client(flags).request('GET', agentPath(name)), flags),
  );
  const rotate = agentSubcommand(
    'rotate',
    'replace the key and print the new one; the old key stops working',
  ).action(async (name: string, flags: ClientFlags) =>
    printAgent(await new Client(flags).request('POST', `${agentPath(name)}/rotate`), flags),
  );
  const remove = agentSubcommand('delete', 'delete an agent and its key').action(
    async (name: string, flags: ClientFlags) => {
      const response = await new Client(flags).request('DELETE', agentPath(name));
      if (flags.json) printJson(response);
      else print(`Deleted ${name}.`);
    },
  );
  const list = clientCommand('list')
    .description('list agents and their pinned versions')
    .action(async (flags: ClientFlags) => {
      const response = await new Client(flags).request<{ agents: AgentResponse[] }>('GET', '/v1/agents');
      if (flags.json) printJson(response);
      else printPins(response.agents);
    });
  const agent = new Command('agent').description('manage agents, their keys and their version pins');
  for (const command of [list, set, show, rotate, remove])
    agent.addCommand(command, { isDefault: command === list });
  return agent;
}

function agentSubcommand(name: string, description: string): Command {
  return clientCommand(name).description(description).argument('<name>', "the agent's name");
}

function agentPath(name: string): string {
  return `/v1/agents/${encodeURIComponent(name)}`;
}

function printAgent(agent: AgentWithKey, { json }: ClientFlags): void {
  if (json) return printJson(agent);
  printPins([agent]);
  if (agent.key) print(`\nAPI key (shown only once):\n${agent.key}`);
}

function printPins(agents: readonly AgentResponse[]): void {
  const rows = agents.flatMap(({ name, pins }) => {
    const pinned = Object.entries(pins).map(([id, { range, version, digest, sub_skills }]) => {
      const subSkills = sub_skills.map((subSkill) => `${subSkill.id}@${subSkill.version}`);
      return [name, id, range, version, digest.slice(0, 12), subSkills.join(', ')];
    });
    return pinned.length > 0 ? pinned : [[name]];
  });
  printTable([['AGENT', 'SKILL', 'RANGE', 'VERSION', 'DIGEST', 'SUB-SKILLS'], ...rows]);
}
