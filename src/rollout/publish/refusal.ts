import { sep } from 'node:path';
import { Failure } from '../../core/errors.ts';
import type { Problem } from '../../core/problem.ts';

const [NAMED_IN_MESSAGE, LISTED_AS_ISSUES] = [3, 50];

/** Names a file as the archive does, not by where it was unpacked. */
export function inArchive<Placed extends { file: string; message?: string }>(
  placed: Placed,
  folder: string,
): Placed {
  const strip = (text: string): string => text.replaceAll(folder + sep, '').replaceAll(folder, '.');
  return { ...placed, file: strip(placed.file), message: placed.message && strip(placed.message) };
}

/** Throws if any problem is an error. */
export function refuseErrors(
  problems: readonly (Problem & { fix?: string })[],
  folder: string,
  because: string,
): void {
  const issues = problems
    .filter(({ severity }) => severity === 'error')
    .map((problem) => inArchive(problem, folder))
    .map(({ file, line = 1, message, fix }) => ({
      path: `${file}:${line}`,
      expected: fix ?? 'no error',
      received: message,
    }));
  if (issues.length === 0) return;
  const named = issues.slice(0, NAMED_IN_MESSAGE).map(({ path, received }) => `${path}: ${received}`);
  const more = issues.length > named.length ? [`… and ${issues.length - named.length} more`] : [];
  const message = [`Nothing was published, because ${because}.`, ...named, ...more].join('\n');
  throw new Failure('INVALID_PARAMS', message, { issues: issues.slice(0, LISTED_AS_ISSUES) });
}
