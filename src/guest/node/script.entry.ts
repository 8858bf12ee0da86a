import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  closeSync,
  constants,
  existsSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { Socket } from 'node:net';
import { constants as osConstants } from 'node:os';
import { delimiter, extname, join } from 'node:path';
import { setImmediate, setTimeout } from 'node:timers/promises';
import type { Context } from '../../../types/index.d.ts';
import type { ScriptConfig } from '../protocol.ts';
import { shebangOf } from '../shebang.ts';
import { SkillError } from './skill-error.ts';

interface ScriptInput {
  script: string;
  args: string[];
  stdin: string;
}

/**
 * The handler for an Agent Skill's scripts, except those in Python. The host has checked that the script belongs
 * to the skill.
 */
export async function run(
  { script, args, stdin }: ScriptInput,
  { config, workdir, keep, signal }: Context<ScriptConfig>,
): Promise<{ exit_code: number; stdout: string; stderr: string }> {
  const env = { ...process.env, PWD: workdir };
  const result = await runProcess(
    [...commandFor(script, config), ...args],
    {
      cwd: workdir,
      env,
      stdin,
      signal,
    },
    config,
  );
  // Input files are returned too, so that the next call can continue from this one.
  keepFiles(workdir, keep, config.cacheFolders);
  return {
    exit_code: result.code ?? 128 + osConstants.signals[result.signal ?? 'SIGKILL'],
    stdout: result.stdout,
    // Tracebacks show paths relative to the skill, not host paths.
    stderr: [config.root, config.snapshot].reduce(
      (text, folder) => text.replaceAll(`file://${folder}/`, '').replaceAll(`${folder}/`, ''),
      result.stderr,
    ),
  };
}

function keepFiles(folder: string, keep: Context['keep'], caches: string[]): void {
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.isFile()) keep(path);
    else if (entry.isDirectory() && !caches.includes(entry.name)) keepFiles(path, keep, caches);
  }
}

const BY_EXTENSION: Record<string, string> = { '.sh': 'bash', '.bash': 'bash', '.rb': 'ruby', '.pl': 'perl' };
const NODE_FILE = /\.[cm]?[jt]s$/;
const NODE_PROGRAM = /^(?:node(?:js)?|npx|tsx|ts-node|bun|deno)$/;
const SHELL_PROGRAM = /^(?:ba|da|z)?sh$/;

/** The command that runs a script, chosen by its extension or its `#!` line. The script need not be executable. */
function commandFor(script: string, config: ScriptConfig): string[] {
  const file = join(config.root, script);
  if (NODE_FILE.test(script)) return [process.execPath, config.modules[script] ?? file];
  const raw = readFileSync(file, 'utf8');
  if (raw.startsWith('\x7fELF')) return [file];
  const source = raw.replace(/^\uFEFF/, '');
  const [program = BY_EXTENSION[extname(script)], ...options] = shebangOf(source);
  if (!program)
    throw new SkillError(
      `${script} is not a script: it has no #! line, nor an extension such as .py, .js, .ts or .sh.`,
      'INVALID_PARAMS',
    );
  if (NODE_PROGRAM.test(program)) return [process.execPath, config.modules[script] ?? file];

  const executable = findProgram(program) ?? (program === 'bash' ? findProgram('sh') : undefined);
  if (!executable) throw new SkillError(`${script} needs ${program}, which is not installed.`, 'UNAVAILABLE');
  // A shell cannot run a file with a BOM or CRLF, so it gets the normalized text through -c. Arguments are unaffected.
  const isFromWindows = SHELL_PROGRAM.test(program) && (source !== raw || /^[^\n]*\r\n/.test(source));
  return [executable, ...options, ...(isFromWindows ? ['-c', source.replaceAll('\r\n', '\n')] : []), file];
}

function findProgram(name: string): string | undefined {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync);
}

interface ProcessOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
  stdin: string;
  signal: AbortSignal;
}

interface ProcessResult {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

/** Runs a program until it exits. No shell is involved, so arguments are passed unchanged. */
async function runProcess(
  [program = '', ...args]: string[],
  { stdin, ...options }: ProcessOptions,
  { outputBytes, lingerMs }: ScriptConfig,
): Promise<ProcessResult> {
  const { childFds, outputFds } = openStreams(options.cwd, stdin);
  const outputs = outputFds.map((fd) => ({
    stream: new Socket({ fd, writable: false }),
    chunks: [] as Buffer[],
  }));
  const drained = Promise.allSettled(outputs.map(({ stream }) => once(stream, 'close')));
  try {
    const child = start(program, args, { ...options, stdio: childFds });
    let sizeBytes = 0;
    for (const { stream, chunks } of outputs)
      stream.on('data', (chunk: Buffer) => {
        if ((sizeBytes += chunk.length) <= outputBytes) chunks.push(chunk);
        else child.kill('SIGKILL');
      });
    const [code, signal] = (await once(child, 'exit')) as [ProcessResult['code'], ProcessResult['signal']];
    // Timers run before pipes are read, so wait for one more event loop iteration.
    await Promise.race([drained, setTimeout(lingerMs).then(() => setImmediate())]);
    if (sizeBytes > outputBytes)
      throw new SkillError(
        `The script printed more than ${outputBytes / 2 ** 20} MB; write large output to a file instead.`,
        'RESOURCE_EXCEEDED',
      );
    const [stdout = '', stderr = ''] = outputs.map(({ chunks }) => Buffer.concat(chunks).toString());
    return { code, signal, stdout, stderr };
  } finally {
    for (const { stream } of outputs) stream.destroy();
  }
}

function start(
  program: string,
  args: string[],
  options: Omit<ProcessOptions, 'stdin'> & { stdio: number[] },
): ReturnType<typeof spawn> {
  try {
    return spawn(program, args, { ...options, killSignal: 'SIGKILL' });
  } catch (thrown) {
    if ((thrown as NodeJS.ErrnoException).code !== 'E2BIG') throw thrown;
    throw new SkillError(
      'args are longer than the system allows; pass long text as stdin or as a file.',
      'INVALID_PARAMS',
    );
  } finally {
    for (const descriptor of options.stdio) closeSync(descriptor);
  }
}

/**
 * Node's stdio pipes are sockets, on which `/dev/stdin` and `> /dev/stderr` fail. This uses a file and two
 * FIFOs instead.
 */
function openStreams(workdir: string, stdin: string): { childFds: number[]; outputFds: number[] } {
  const folder = mkdtempSync(join(workdir, '.streams-'));
  try {
    const input = join(folder, 'in');
    const pipes = [join(folder, 'out'), join(folder, 'err')];
    writeFileSync(input, stdin);
    execFileSync('mkfifo', pipes, { stdio: 'ignore' });
    const outputFds = pipes.map((pipe) => openSync(pipe, constants.O_RDONLY | constants.O_NONBLOCK));
    return {
      childFds: [openSync(input, 'r'), ...pipes.map((pipe) => openSync(pipe, constants.O_WRONLY))],
      outputFds,
    };
  } finally {
    rmSync(folder, { recursive: true });
  }
}
