import { readFile, realpath, stat } from 'node:fs/promises';
import type { Command } from 'commander';
import type { Release, TrafficShare, VersionId } from '../../catalog/release-state.ts';
import { Failure, formatProblem } from '../../core/errors.ts';
import { stringifyJson } from '../../core/json.ts';
import { idOf, rangeOf } from '../../core/ref.ts';
import type { PublishResponse } from '../../releases/publish.ts';
import type { ReleaseOverview, ReleaseResponse } from '../../releases/rollout.ts';
import type { ShadowReport } from '../../releases/shadow-report.ts';
import type { ReleaseHistoryEntry } from '../../releases/store.ts';
import type { VersionStatusResult } from '../../releases/versions.ts';
import { Client, clientCommand, type ClientFlags } from '../client.ts';
import { print, printJson, printTable } from '../output.ts';

export function publishCommand(): Command {
  return clientCommand('publish')
    .description('check a skill or a pack and store it; a new version takes no traffic until it is released')
    .argument('<path>', 'a folder, a .tar.gz or a .zip')
    .option('--pack <name>', 'publish it as a pack of this name')
    .action(async (path: string, flags: ClientFlags & { pack?: string }) => {
      const query = flags.pack ? `?pack=${encodeURIComponent(flags.pack)}` : '';
      const published = await new Client(flags).request<PublishResponse>(
        'POST',
        `/v1/skills${query}`,
        await archiveOf(path),
      );
      if (flags.json) printJson(published);
      else report(published);
    });
}

async function archiveOf(path: string): Promise<Buffer> {
  const stats = await stat(path).catch(() => undefined);
  if (!stats) throw new Failure('INVALID_PARAMS', `There is no file or folder ${path}.`);
  const { ARCHIVE_LIMITS } = await import('../../releases/limits.ts');
  const refuseLarger = (bytes: number): void => {
    if (bytes > ARCHIVE_LIMITS.packedBytes)
      throw new Failure(
        'TOO_LARGE',
        `An archive holds at most ${ARCHIVE_LIMITS.packedBytes} bytes; this is ${bytes}.`,
      );
  };
  refuseLarger(stats.size);
  if (!stats.isDirectory()) return readFile(path);
  const { packFolder } = await import('../../catalog/archive.ts');
  const archive = await packFolder(await realpath(path));
  refuseLarger(archive.length);
  return archive;
}

function report({ skills, pack, warnings, cases }: PublishResponse): void {
  const skipped = cases.filter(({ status }) => status === 'skipped');
  printTable([
    ...warnings.map((warning) => [formatProblem(warning)]),
    ...skipped.map(({ skill, name, message }) => [`skipped ${skill}: ${name}: ${message}`]),
    ...(cases.length > 0
      ? [[`Cases: ${cases.length - skipped.length} passed, ${skipped.length} skipped.`]]
      : []),
    ...(pack ? [[`Pack ${pack}:`]] : []),
  ]);
  printTable(
    skills.map(({ id, version, digest, status, stable }) => [
      status,
      `${id}@${version}`,
      digest.slice(0, 12),
      stable === version ? 'stable' : `to give it traffic: skillhost release ${id} ${version}`,
    ]),
  );
}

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

function shareOf(typed: string | undefined, otherwise: string): TrafficShare | undefined {
  if (typed === undefined) return undefined;
  const [version = '', percent = otherwise] = typed.split(/[:=@]/);
  if (!/^\d+(\.\d+)?%?$/.test(percent))
    throw new Failure('INVALID_PARAMS', `"${percent}" is not a percentage; write 2.0.0:10.`);
  return { version, percent: parseFloat(percent) };
}

function printAnswer(answer: ReleaseResponse, { json }: ClientFlags): void {
  if (json) return printJson(answer);
  print(`${answer.skill}: ${inWords(answer)}`);
  for (const warning of answer.warnings ?? []) console.error(warning);
}

function printOverview(
  overview: ReleaseOverview & { history: ReleaseHistoryEntry[] },
  { json }: ClientFlags,
): void {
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
    const answer = await new Client(flags).request<VersionStatusResult>(
      'POST',
      `${versionPath(ref)}/${name}`,
      {
        reason,
      },
    );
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
