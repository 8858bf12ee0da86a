import type { Command } from 'commander';
import { Failure } from '../../core/errors.ts';
import { idOf, rangeOf } from '../../core/ref.ts';
import type { Release, Share } from '../../registry/rollout-state.ts';
import type { ReleaseOverview } from '../../rollout/overview.ts';
import type { ReleaseAnswer } from '../../rollout/releases.ts';
import type { HistoryEntry } from '../../rollout/writer.ts';
import { Client, clientCommand, type ClientFlags } from '../client.ts';
import { print, printJson, printTable } from '../output.ts';

interface ReleaseFlags extends ClientFlags {
  stable?: string;
  canary?: string;
  shadow?: string;
  percent?: string;
}

export function releaseCommand(): Command {
  return clientCommand('release')
    .description("set a skill's stable version, canary and shadow; with none of them, show its release")
    .argument('<id>', 'the skill; id@version also names the stable version')
    .argument('[version]', 'the stable version (default: the current one)')
    .option('--stable <version>', 'the same as [version]')
    .option('--canary <version[:percent]>', 'answer a share of the calls with this version (default 10%)')
    .option('--shadow <version[:percent]>', 'run a share of the calls again on this version (default 100%)')
    .option('--percent <percent>', 'the share for a canary or shadow that states none')
    .action(async (ref: string, version: string | undefined, flags: ReleaseFlags) => {
      const id = idOf(ref);
      const stable = version ?? flags.stable ?? rangeOf(ref);
      const body = {
        stable,
        canary: shareOf(flags.canary, flags.percent ?? '10'),
        shadow: shareOf(flags.shadow, flags.percent ?? '100'),
      };
      const client = new Client(flags);
      if (stable ?? body.canary ?? body.shadow)
        printAnswer(await client.request('PUT', skillPath(id, 'release'), body), flags);
      else printOverview(await client.request('GET', skillPath(id, 'release')), flags);
    });
}

export function rollbackCommand(): Command {
  return clientCommand('rollback')
    .description("end a skill's canary and shadow, or else return to its previous stable version")
    .argument('<id>', 'the skill')
    .action(async (id: string, flags: ClientFlags) =>
      printAnswer(await new Client(flags).request('POST', skillPath(id, 'rollback')), flags),
    );
}

export function skillPath(id: string, rest: string): string {
  return `/v1/skills/${encodeURIComponent(id)}/${rest}`;
}

function shareOf(typed: string | undefined, otherwise: string): Share | undefined {
  if (typed === undefined) return undefined;
  const [version = '', percent = otherwise] = typed.split(/[:=@]/);
  if (!/^\d+(\.\d+)?%?$/.test(percent))
    throw new Failure('INVALID_PARAMS', `"${percent}" is not a percentage; write 2.0.0:10.`);
  return { version, percent: parseFloat(percent) };
}

function printAnswer(answer: ReleaseAnswer, { json }: ClientFlags): void {
  if (json) return printJson(answer);
  print(`${answer.skill}: ${inWords(answer)}`);
  for (const warning of answer.warnings ?? []) console.error(warning);
}

function printOverview(overview: ReleaseOverview & { history: HistoryEntry[] }, { json }: ClientFlags): void {
  if (json) return printJson(overview);
  print(`${overview.skill}: ${inWords(overview)}\n`);
  printTable([
    ['VERSION', 'ORIGIN', 'STANDING', 'STATUS', 'AGENTS'],
    ...overview.versions.map(({ version = '?', origin, standing, status, agents }) => [
      version,
      origin,
      standing,
      status,
      agents.join(', '),
    ]),
  ]);
  if (overview.history.length > 0) print('');
  printTable(overview.history.map((entry) => [entry.at, entry.action, inWords(entry)]));
}

function inWords({ stable, canary, shadow }: Partial<Release>): string {
  const shares = Object.entries({ canary, shadow }).flatMap(([role, share]) =>
    share ? [`${role} ${share.version} at ${share.percent}%`] : [],
  );
  return [stable ? `stable ${stable}` : 'no stable version', ...shares].join(', ');
}
