import { readFile, realpath, stat } from 'node:fs/promises';
import type { Command } from 'commander';
import { Failure } from '../../core/errors.ts';
import { formatProblem } from '../../core/problem.ts';
import type { Published } from '../../rollout/publish/publish.ts';
import { Client, clientCommand, type ClientFlags } from '../client.ts';
import { printJson, printTable } from '../output.ts';

export function publishCommand(): Command {
  return clientCommand('publish')
    .description('check a skill or a pack and store it; a new version takes no traffic until it is released')
    .argument('<path>', 'a folder, a .tar.gz or a .zip')
    .option('--pack <name>', 'publish it as a pack of this name')
    .action(async (path: string, flags: ClientFlags & { pack?: string }) => {
      const query = flags.pack ? `?pack=${encodeURIComponent(flags.pack)}` : '';
      const published = await new Client(flags).request<Published>(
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
  const { ARCHIVE_LIMITS } = await import('../../rollout/limits.ts');
  const refuseLarger = (bytes: number): void => {
    if (bytes > ARCHIVE_LIMITS.packedBytes)
      throw new Failure(
        'TOO_LARGE',
        `An archive holds at most ${ARCHIVE_LIMITS.packedBytes} bytes; this is ${bytes}.`,
      );
  };
  refuseLarger(stats.size);
  if (!stats.isDirectory()) return readFile(path);
  const { packFolder } = await import('../../rollout/publish/archive.ts');
  const archive = await packFolder(await realpath(path));
  refuseLarger(archive.length);
  return archive;
}

function report({ skills, pack, warnings, cases }: Published): void {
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
