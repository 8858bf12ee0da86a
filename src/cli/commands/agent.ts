import { Command } from 'commander';
import { idOf, rangeOf } from '../../core/ref.ts';
import type { AgentResponse } from '../../releases/agents.ts';
import { Client, clientCommand, type ClientFlags } from '../client.ts';
import { print, printJson, printTable } from '../output.ts';

type Keyed = AgentResponse & { key?: string };

export function agentCommand(): Command {
  const set = oneAgent('set', 'make an agent and print its key, or change the pins of one that exists')
    .aliases(['create', 'add'])
    .argument('<pins...>', 'each as id, id@1.2.0 or id@RANGE')
    .action(async (name: string, pins: string[], flags: ClientFlags) => {
      const skills = Object.fromEntries(pins.map((pin) => [idOf(pin), rangeOf(pin) || 'latest']));
      printAgent(await new Client(flags).request('PUT', pathOf(name), { skills }), flags);
    });
  const show = oneAgent('show', "print an agent's pins").action(async (name: string, flags: ClientFlags) =>
    printAgent(await new Client(flags).request('GET', pathOf(name)), flags),
  );
  const rotate = oneAgent('rotate', 'print a new key; the old one stops working').action(
    async (name: string, flags: ClientFlags) =>
      printAgent(await new Client(flags).request('POST', `${pathOf(name)}/rotate`), flags),
  );
  const remove = oneAgent('delete', 'delete an agent and its key').action(
    async (name: string, flags: ClientFlags) => {
      const answer = await new Client(flags).request('DELETE', pathOf(name));
      if (flags.json) printJson(answer);
      else print(`${name} is deleted.`);
    },
  );
  const list = clientCommand('list')
    .description('show who uses which version')
    .action(async (flags: ClientFlags) => {
      const answer = await new Client(flags).request<{ agents: AgentResponse[] }>('GET', '/v1/agents');
      if (flags.json) printJson(answer);
      else printPins(answer.agents);
    });
  const agent = new Command('agent').description('give agents keys, and pin them to versions');
  for (const command of [list, set, show, rotate, remove])
    agent.addCommand(command, { isDefault: command === list });
  return agent;
}

function oneAgent(name: string, description: string): Command {
  return clientCommand(name).description(description).argument('<name>', "the agent's name");
}

function pathOf(name: string): string {
  return `/v1/agents/${encodeURIComponent(name)}`;
}

function printAgent(agent: Keyed, { json }: ClientFlags): void {
  if (json) return printJson(agent);
  printPins([agent]);
  if (agent.key) print(`\nIts key, which is shown only now:\n${agent.key}`);
}

function printPins(agents: readonly AgentResponse[]): void {
  const rows = agents.flatMap(({ name, pins }) => {
    const pinned = Object.entries(pins).map(([id, { range, version, digest, sub_skills }]) => {
      const others = sub_skills.map((other) => `${other.id}@${other.version}`);
      return [name, id, range, version, digest.slice(0, 12), others.join(', ')];
    });
    return pinned.length > 0 ? pinned : [[name]];
  });
  printTable([['AGENT', 'SKILL', 'RANGE', 'VERSION', 'DIGEST', 'SUB-SKILLS'], ...rows]);
}
