import { posix } from 'node:path';
import { Failure } from '../core/errors.ts';
import type { CallFile, OutputFile } from '../core/outcome.ts';
import { retryWhileUnavailable } from '../db/outages.ts';
import type { RunContext } from '../kinds/kind.ts';
import { markUnknownOutcome } from './execution.ts';
import { INVOKE_LIMITS } from './limits.ts';
import type { OutputFiles } from './output-file-store.ts';

/** The files with their paths normalised. Refuses any that could not lie side by side in a request folder. */
export function checkFiles(files: readonly CallFile[]): CallFile[] {
  if (files.length > INVOKE_LIMITS.filesPerCall)
    throw new Failure('TOO_LARGE', `A call takes at most ${INVOKE_LIMITS.filesPerCall} files.`);
  const checked = files.map(({ path, content }) => ({ path: checkPath(path), content }));
  const folders = new Set(checked.flatMap(({ path }) => foldersOf(path)));
  const seen = new Set<string>();
  for (const { path } of checked) {
    if (seen.has(path) || folders.has(path)) throw refusal(path, 'a name that no other file or folder has');
    seen.add(path);
  }
  return checked;
}

/** An earlier call's files, with those that were sent in place of their namesakes. */
export function overlayFiles(earlier: readonly CallFile[], sent: readonly CallFile[]): CallFile[] {
  return checkFiles([...new Map([...earlier, ...sent].map((file) => [file.path, file])).values()]);
}

/** Stores what a call kept, and gives the links. */
export async function keepFiles(
  { keptFiles, baseUrl }: { keptFiles: Pick<OutputFiles, 'save'>; baseUrl: string },
  run: RunContext,
  files: CallFile[],
): Promise<OutputFile[]> {
  const { call } = run;
  // Nobody would fetch these, and they would push callers' files out of the store.
  if (call.purpose === 'shadow' || call.purpose === 'replay') return [];
  const saved = await retryWhileUnavailable(
    () => keptFiles.save({ id: call.id, rootId: call.root.id, owner: call.caller.owner }, files),
    () => !call.waitsForDatabase,
  ).catch((thrown: unknown) => {
    // The skill has run, so this must not read as a refusal that is safe to repeat.
    throw markUnknownOutcome(run, Failure.from(thrown).with({ interrupted: true }));
  });
  const folder = `${baseUrl}/v1/invocations/${call.id}/files/`;
  return saved.map((file) => ({
    ...file,
    url: folder + file.path.split('/').map(encodeURIComponent).join('/'),
  }));
}

/** One entry of a request's `files`. */
export function decodeFile([path, value]: [string, string | { base64: string }]): CallFile {
  if (typeof value === 'string') return { path, content: Buffer.from(value) };
  // Node's decoder skips what it cannot read, which would damage the file in silence.
  if (/[^\w+/=\s-]|=[^=\s]/.test(value.base64))
    throw new Failure('INVALID_PARAMS', `files: ${JSON.stringify(path.slice(0, 100))} is not valid base64.`);
  return { path, content: Buffer.from(value.base64, 'base64') };
}

function checkPath(path: string): string {
  const names = path.split(/[/\\]/);
  if (Buffer.byteLength(path) > INVOKE_LIMITS.filePathBytes)
    throw refusal(path, `a path of at most ${INVOKE_LIMITS.filePathBytes} bytes`);
  if (names.some((name) => Buffer.byteLength(name) > INVOKE_LIMITS.fileNameBytes))
    throw refusal(path, `names of at most ${INVOKE_LIMITS.fileNameBytes} bytes`);
  if (names[0] === '' || /^[A-Za-z]:$/.test(names[0] ?? '') || names.includes('..') || /\p{Cc}/u.test(path))
    throw refusal(path, 'a relative path that stays in the request folder');
  if (names.at(-1) === '' || names.at(-1) === '.') throw refusal(path, 'the path of a file');
  return posix.join(...names);
}

function foldersOf(path: string): string[] {
  const folder = posix.dirname(path);
  return folder === '.' ? [] : [folder, ...foldersOf(folder)];
}

function refusal(path: string, expected: string): Failure {
  const received = JSON.stringify(path.slice(0, 100));
  return new Failure('INVALID_PARAMS', `files: expected ${expected}, got ${received}`, {
    issues: [{ path: '/files', expected, received }],
  });
}
