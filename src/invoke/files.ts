import { posix } from 'node:path';
import { Failure } from '../core/errors.ts';
import type { CallFile, OutputFile } from '../core/outcome.ts';
import { retryWhileUnavailable } from '../db/outages.ts';
import type { RunContext } from '../kinds/kind.ts';
import { headOf } from '../schema/values.ts';
import { INVOKE_LIMITS } from './limits.ts';
import type { OutputFiles } from './output-file-store.ts';
import type { PreparedCall } from './prepared-call.ts';

/** Normalizes the paths of input files. Rejects paths that leave the request folder or collide. */
export function validateFiles(files: readonly CallFile[]): CallFile[] {
  if (files.length > INVOKE_LIMITS.filesPerCall)
    throw new Failure('TOO_LARGE', `A call takes at most ${INVOKE_LIMITS.filesPerCall} files.`);
  const normalized = files.map(({ path, content }) => ({ path: normalizePath(path), content }));
  const folders = new Set(normalized.flatMap(({ path }) => parentFolders(path)));
  const seen = new Set<string>();
  for (const { path } of normalized) {
    if (seen.has(path) || folders.has(path))
      throw invalidPath(path, 'a name that no other file or folder has');
    seen.add(path);
  }
  return normalized;
}

/** Loads the output files of the `filesFrom` call. A file sent with this call replaces one with the same path. */
export async function loadInputFiles(
  store: Pick<OutputFiles, 'load'>,
  { files, filesFrom, caller }: PreparedCall,
): Promise<readonly CallFile[]> {
  if (filesFrom === undefined) return files;
  const earlier = await store.load(filesFrom, caller);
  return validateFiles([...new Map([...earlier, ...files].map((file) => [file.path, file])).values()]);
}

/** Stores a call's output files and returns them with their download URLs. */
export async function saveOutputFiles(
  { outputFiles, baseUrl }: { outputFiles: Pick<OutputFiles, 'save'>; baseUrl: string },
  run: RunContext,
  files: CallFile[],
): Promise<OutputFile[]> {
  const { call } = run;
  // Nobody would download these, and they would evict the files of real calls.
  if (call.purpose === 'shadow' || call.purpose === 'replay') return [];
  const saved = await retryWhileUnavailable(
    () => outputFiles.save({ id: call.id, rootId: call.root.id, owner: call.caller.owner }, files),
    () => !call.waitsForDatabase,
  );
  const folder = `${baseUrl}/v1/invocations/${call.id}/files/`;
  return saved.map((file) => ({
    ...file,
    url: folder + file.path.split('/').map(encodeURIComponent).join('/'),
  }));
}

/** Decodes one entry of a request's `files` field. */
export function decodeFile([path, value]: [string, string | { base64: string }]): CallFile {
  if (typeof value === 'string') return { path, content: Buffer.from(value) };
  // Node's decoder skips invalid characters, which would silently corrupt the file.
  if (/[^\w+/=\s-]|=[^=\s]/.test(value.base64))
    throw new Failure('INVALID_PARAMS', `files: ${JSON.stringify(headOf(path, 100))} is not valid base64.`);
  return { path, content: Buffer.from(value.base64, 'base64') };
}

function normalizePath(path: string): string {
  const names = path.split(/[/\\]/);
  if (Buffer.byteLength(path) > INVOKE_LIMITS.filePathBytes)
    throw invalidPath(path, `a path of at most ${INVOKE_LIMITS.filePathBytes} bytes`);
  if (names.some((name) => Buffer.byteLength(name) > INVOKE_LIMITS.fileNameBytes))
    throw invalidPath(path, `names of at most ${INVOKE_LIMITS.fileNameBytes} bytes`);
  if (names[0] === '' || /^[A-Za-z]:$/.test(names[0] ?? '') || names.includes('..') || /\p{Cc}/u.test(path))
    throw invalidPath(path, 'a relative path that stays in the request folder');
  if (names.at(-1) === '' || names.at(-1) === '.') throw invalidPath(path, 'the path of a file');
  return posix.join(...names);
}

function parentFolders(path: string): string[] {
  const folder = posix.dirname(path);
  return folder === '.' ? [] : [folder, ...parentFolders(folder)];
}

function invalidPath(path: string, expected: string): Failure {
  const received = JSON.stringify(headOf(path, 100));
  return new Failure('INVALID_PARAMS', `files: expected ${expected}, got ${received}`, {
    issues: [{ path: '/files', expected, received }],
  });
}
