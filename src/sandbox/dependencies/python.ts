import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Failure, messageOf } from '../../core/errors.ts';

export interface Python {
  executable: string;
  /** Such as `3.11.7`. */
  version: string;
  /** What it needs to read in order to run: never a whole prefix, which may be `~/.local`. */
  read: string[];
}

const OLDEST_MINOR = 9;
const ANSWER_TIMEOUT_MS = 30_000;
const PREFIX_PARTS = ['bin', 'lib', 'lib64', 'pyvenv.cfg', 'ssl', 'share/zoneinfo'];
const QUESTION = `
import json, os, sys
print(json.dumps([sys.executable, os.path.realpath(sys.executable), sys.version_info[:3], [sys.prefix, sys.base_prefix], sys.path]))`;

type Answer = [string, string, [number, number, number], string[], string[]];

/** Asks the interpreter where it really is, because `python3` is often a version manager's slow shim. */
export async function findPython(env: NodeJS.ProcessEnv): Promise<Python> {
  const command = env.SKILLHOST_PYTHON ?? 'python3';
  const [executable, binary, version, prefixes, searched] = await promisify(execFile)(
    command,
    ['-I', '-c', QUESTION],
    { env, timeout: ANSWER_TIMEOUT_MS },
  )
    .then(({ stdout }) => JSON.parse(stdout) as Answer)
    .catch((error) => Promise.reject(unavailable('none was found', messageOf(error))));
  if (version[1] < OLDEST_MINOR) throw unavailable(`the server has ${version.join('.')}`);
  const parts = prefixes.flatMap((prefix) => PREFIX_PARTS.map((part) => join(prefix, part)));
  return { executable, version: version.join('.'), read: [...new Set([binary, ...parts, ...searched])] };
}

function unavailable(cause: string, detail?: string): Failure {
  const message = `This needs Python 3.${OLDEST_MINOR} or later, and ${cause}. Install it as python3, or set SKILLHOST_PYTHON.`;
  return new Failure('UNAVAILABLE', message, { detail });
}
