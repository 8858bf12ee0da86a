import { readdirSync } from 'node:fs';
import { basename } from 'node:path';
import { TEXT_LIMITS } from '../limits.ts';
import type { Program } from '../program/program.ts';

/** `/v1/orders` in a message is no host path; `/srv/orders` is. */
const TOP_FOLDERS = new Set(readdirSync('/'));
const ABSOLUTE_PATH = /(?:file:\/\/|(?<![\w.:/~-])|(?<=:)(?!\/\/))\/([^\s/'"`]+)\/[^\s'"`:,;)\]]*/g;
const STACK_LINE = /^\s+(at .*(:\d+:\d+\)?|\)) ?\{?|File ".*", line \d+.*)$|^Traceback \(most recent/;

/** What a skill said, fit for its caller: short, with no secret, stack trace or host path. */
export function callerMessage(text: string, { mask, setup }: Program, root: string): string {
  // Files of the skill and of the call keep their relative names.
  const [code, calls] = [setup.codeDir, root].map((folder) => folder.replace(/\W/g, '\\$&'));
  const ownFolders = new RegExp(`(file://)?(${code}|${calls}(/\\w+)?)/?`, 'g');
  const lines = mask(text)
    .slice(0, 4 * TEXT_LIMITS.messageLength)
    .split('\nRequire stack:')[0]!
    .split('\n');
  return lines
    .filter((line) => !STACK_LINE.test(line))
    .join('\n')
    .replace(ownFolders, '')
    .replace(ABSOLUTE_PATH, (path, top: string) => (TOP_FOLDERS.has(top) ? `…/${basename(path)}` : path))
    .slice(0, TEXT_LIMITS.messageLength)
    .trim();
}
