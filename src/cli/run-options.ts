import { readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import type { Command } from 'commander';
import type { CallFile } from '../core/outcome.ts';

export interface RunOptions {
  input?: string;
  attach?: string[];
  saveTo?: string;
}

/** How a command that calls a skill is told which, and with what. */
export function withRunOptions(command: Command): Command {
  const another = (file: string, earlier: string[] = []): string[] => [...earlier, file];
  return withSaveTo(command)
    .usage('<ref> [options] [--PARAM VALUE]... [-- --PARAM VALUE...]')
    .argument('<ref>', 'id, id@1.2.0 or id@RANGE')
    .argument('[parameters...]', 'arguments as --PARAM VALUE; after --, also those named like an option')
    .option('--input <json>', 'the arguments: JSON, @FILE, or - for standard input')
    .option('--attach <file>', 'put a file in the request folder', another)
    .allowUnknownOption();
}

export function withSaveTo(command: Command): Command {
  return command.option('--save-to <dir>', 'write the files that the skill kept to this folder');
}

export function readAttachments(files: string[] = []): Promise<CallFile[]> {
  return Promise.all(files.map(async (file) => ({ path: basename(file), content: await readFile(file) })));
}
