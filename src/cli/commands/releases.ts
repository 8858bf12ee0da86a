import { readFile, realpath, stat } from 'node:fs/promises';
import type { Command } from 'commander';
import { readSettings, type Flags } from '../../app/settings.ts';
import type { Release, TrafficShare, VersionId } from '../../catalog/release-state.ts';
import { Failure, formatProblem } from '../../core/errors.ts';
import { stringifyJson } from '../../core/json.ts';
import { idOf, rangeOf } from '../../core/ref.ts';
import type { PublishResponse } from '../../releases/publish.ts';
import type { ReleaseOverview, ReleaseResponse } from '../../releases/rollout.ts';
import type { ShadowReport } from '../../releases/shadow-report.ts';
import type { ReleaseHistoryEntry } from '../../releases/store.ts';
import type { VersionStatusResult } from '../../releases/versions.ts';
import { headOf } from '../../schema/values.ts';
import { Client, clientCommand, type ClientFlags } from '../client.ts';
import { withSettings } from '../options.ts';
import { print, printJson, printTable } from '../output.ts';

export function publishCommand(): Command {
  return withSettings(clientCommand('publish'), ['skills'])
    .description('validate and store a skill or a pack; a new version gets no traffic until it is released')
    .argument('<path>', 'a folder, a .tar.gz or a .zip')
    .option('--pack <name>', 'publish it as a pack with this name')
    .action(async (path: string, flags: ClientFlags & Flags & { pack?: string }) => {
      const query = flags.pack ? `?pack=${encodeURIComponent(flags.pack)}` : '';
      const published = await new Client(flags).request<PublishResponse>(
        'POST',
        `/v1/skills${query}`,
        await readArchive(path, readSettings({ skills: flags.skills }, process.env).skills),
      );
      if (flags.json) printJson(published);
      else printPublished(published);
    });
}

async function readArchive(path: string, roots: readonly string[]): Promise<Buffer> {
  const stats = await stat(path).catch(() => undefined);
  if (!stats) throw new Failure('INVALID_PARAMS', `No such file or folder: ${path}`);
  const { ARCHIVE_LIMITS } = await import('../../catalog/limits.ts');
  const checkSize = (bytes: number): void => {
    if (bytes > ARCHIVE_LIMITS.packedBytes)
      throw new Failure(
        'TOO_LARGE',
        `The archive is ${bytes} bytes; the limit is ${ARCHIVE_LIMITS.packedBytes}.`,
      );
  };
  checkSize(stats.size);
  if (!stats.isDirectory()) return readFile(path);
  const { packSkills } = await import('../../catalog/pack.ts');
  const { SKILL_KINDS } = await import('../../kinds/kinds.ts');
  const archive = await packSkills(await realpath(path), roots, SKILL_KINDS);
  checkSize(archive.length);
  return archive;
}

function printPublished({ skills, pack, warnings, cases }: PublishResponse): void {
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

const IF_REVISION = [
  '--if-revision <number>',
  'change nothing unless the release has this revision',
] as const;

interface ReleaseFlags extends ClientFlags {
  ifRevision?: number;
  stable?: string;
  canary?: string;
  shadow?: string;
  percent?: string;
}

export function releaseCommand(): Command {
  return clientCommand('release')
    .description("set a skill's stable version, canary and shadow; with no options, show the current release")
    .argument('<id>', 'the skill; id@version also sets the stable version')
    .argument('[version]', 'the stable version (default: the current one)')
    .option('--stable <version>', 'same as [version]')
    .option('--canary <version[:percent]>', 'route a percentage of calls to this version (default 10%)')
    .option('--shadow <version[:percent]>', 'mirror a percentage of calls to this version (default 100%)')
    .option('--percent <percent>', 'the percentage for a canary or shadow that does not specify one')
    .option(...IF_REVISION, Number)
    .action(async (ref: string, version: string | undefined, flags: ReleaseFlags) => {
      const id = idOf(ref);
      const stable = version ?? flags.stable ?? rangeOf(ref);
      const body = {
        if_revision: flags.ifRevision,
        stable,
        canary: parseTrafficShare(flags.canary, flags.percent ?? '10'),
        shadow: parseTrafficShare(flags.shadow, flags.percent ?? '100'),
      };
      const client = new Client(flags);
      if (stable ?? body.canary ?? body.shadow)
        printRelease(await client.request('PUT', skillPath(id, 'release'), body), flags);
      else printOverview(await client.request('GET', skillPath(id, 'release')), flags);
    });
}

export function rollbackCommand(): Command {
  return clientCommand('rollback')
    .description("stop a skill's canary and shadow; if it has neither, restore the previous stable version")
    .argument('<id>', 'the skill')
    .option(...IF_REVISION, Number)
    .action(async (id: string, flags: ReleaseFlags) =>
      printRelease(
        await new Client(flags).request('POST', skillPath(id, 'rollback'), { if_revision: flags.ifRevision }),
        flags,
      ),
    );
}

function parseTrafficShare(option: string | undefined, defaultPercent: string): TrafficShare | undefined {
  if (option === undefined) return undefined;
  const [version = '', percent = defaultPercent] = option.split(/[:=@]/);
  if (!/^\d+(\.\d+)?%?$/.test(percent))
    throw new Failure('INVALID_PARAMS', `"${percent}" is not a percentage. Example: 2.0.0:10.`);
  return { version, percent: parseFloat(percent) };
}

function printRelease(response: ReleaseResponse, { json }: ClientFlags): void {
  if (json) return printJson(response);
  print(`${response.skill}: ${formatRelease(response)}`);
  for (const warning of response.warnings ?? []) console.error(warning);
  const { skill, withdrawn } = response;
  if (withdrawn?.jobs)
    console.error(
      `Accepted jobs that still run ${withdrawn.version}: ${withdrawn.jobs}. See "skillhost job list --uses ${skill}@${withdrawn.version}".`,
    );
}

function printOverview(
  overview: ReleaseOverview & { history: ReleaseHistoryEntry[] },
  { json }: ClientFlags,
): void {
  if (json) return printJson(overview);
  print(`${overview.skill}: ${formatRelease(overview)} (revision ${overview.revision})\n`);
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
  printTable(overview.history.map((entry) => [entry.at, entry.action, formatRelease(entry)]));
}

function formatRelease({ stable, canary, shadow }: Partial<Release>): string {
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
      else printShadowReport(report);
    });
}

function printShadowReport({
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
  const preview = (value: unknown): string => (value === undefined ? '-' : headOf(stringifyJson(value), 40));
  const rows = differences.map(({ field, count, samples: [sample] }) => [
    field,
    `${count}`,
    preview(sample?.stable),
    preview(sample?.candidate),
  ]);
  if (rows.length > 0) {
    print('');
    printTable([['FIELD', 'CALLS', 'STABLE', 'CANDIDATE'], ...rows]);
  }
  for (const note of notes) print(note);
}

const STATUS_COMMANDS = {
  deprecate: 'mark a version as deprecated; it still runs',
  revoke: 'disable a version for all callers, including pinned agents',
  reinstate: 'undo a deprecation or revocation',
};

export function retireCommands(): Command[] {
  return [...Object.entries(STATUS_COMMANDS).map(statusCommand), removeCommand()];
}

function statusCommand([name, description]: [string, string]): Command {
  const command = clientCommand(name).description(description).argument('<ref>', 'id@version');
  if (name !== 'reinstate') command.option('--reason <text>', 'shown to callers');
  return command.action(async (ref: string, { reason, ...flags }: ClientFlags & { reason?: string }) => {
    const response = await new Client(flags).request<VersionStatusResult>(
      'POST',
      `${versionPath(ref)}/${name}`,
      {
        reason,
      },
    );
    const { id, version, status, agents } = response;
    if (flags.json) printJson(response);
    else
      print(
        `${id}@${version} is ${status}.${agents.length > 0 ? ` It is pinned by ${agents.join(', ')}.` : ''}`,
      );
  });
}

function removeCommand(): Command {
  return clientCommand('remove')
    .description('remove a published version or pack that is not in use')
    .argument('<ref>', "id@version, or with --pack a pack's name")
    .option('--pack', 'remove a whole pack atomically')
    .action(async (ref: string, flags: ClientFlags & { pack?: boolean }) => {
      const path = flags.pack ? `/v1/packs/${encodeURIComponent(ref)}` : versionPath(ref);
      const response = await new Client(flags).request<{ removed: VersionId[] }>('DELETE', path);
      if (flags.json) printJson(response);
      else for (const { id, version } of response.removed) print(`removed ${id}@${version}`);
    });
}

function versionPath(ref: string): string {
  const [id, version] = [idOf(ref), rangeOf(ref)];
  if (!version) throw new Failure('INVALID_PARAMS', `Specify a version, for example ${id}@1.0.0.`);
  return skillPath(id, `versions/${encodeURIComponent(version)}`);
}

function skillPath(id: string, rest: string): string {
  return `/v1/skills/${encodeURIComponent(id)}/${rest}`;
}
