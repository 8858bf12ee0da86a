import type { Command } from 'commander';
import { stringifyJson } from '../../core/json.ts';
import type { ShadowReport } from '../../rollout/shadow/describe.ts';
import { Client, clientCommand, type ClientFlags } from '../client.ts';
import { print, printJson, printTable } from '../output.ts';
import { skillPath } from './release.ts';

export function shadowCommand(): Command {
  return clientCommand('shadow')
    .description("show how a skill's shadow compares with its stable version")
    .argument('<id>', 'the skill')
    .action(async (id: string, flags: ClientFlags) => {
      const report = await new Client(flags).request<ShadowReport>('GET', skillPath(id, 'shadow'));
      if (flags.json) printJson(report);
      else printReport(report);
    });
}

function printReport({
  compared,
  agreed,
  not_run,
  dropped,
  stable,
  candidate,
  differences,
  notes,
}: ShadowReport): void {
  print(`${agreed} of ${compared} calls agree; ${not_run} could not run, ${dropped} were dropped.\n`);
  printTable([
    ['', 'VERSION', 'ERRORS', 'P50 MS', 'P95 MS'],
    ...Object.entries({ stable, candidate }).map(([side, { version, errors, latency_ms }]) =>
      [side, version, errors, latency_ms.p50 ?? '-', latency_ms.p95 ?? '-'].map(String),
    ),
  ]);
  const shown = (value: unknown): string => (value === undefined ? '-' : stringifyJson(value).slice(0, 40));
  const rows = differences.map(({ field, count, samples: [sample] }) => [
    field,
    `${count}`,
    shown(sample?.stable),
    shown(sample?.candidate),
  ]);
  if (rows.length > 0) {
    print('');
    printTable([['FIELD', 'CALLS', 'STABLE', 'CANDIDATE'], ...rows]);
  }
  for (const note of notes) print(note);
}
