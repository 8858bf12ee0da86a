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
import { basename, delimiter, dirname, extname, join } from 'node:path';
import { setImmediate, setTimeout } from 'node:timers/promises';
import type { Context } from '../../../types/index.d.ts';
import type { ScriptConfig } from '../protocol.ts';
import { SkillError } from './skill-error.ts';

interface ScriptInput {
  script: string;
  args: string[];
  stdin: string;
}

/** Caches that tools create in their home folder. They are not output files. */
const CACHES = ['.cache', '.npm', '__pycache__'];

/**
 * The handler for every Agent Skill that has no handler of its own. The host has checked that the script
 * belongs to the skill.
 */
export async function run(
  { script, args, stdin }: ScriptInput,
  { config, workdir, keep, signal }: Context<ScriptConfig>,
): Promise<{ exit_code: number; stdout: string; stderr: string }> {
  const root = preparedRoot(config);
  const env = { ...process.env, TMPDIR: workdir, PWD: workdir, SKILL_DIR: root, CLAUDE_SKILL_DIR: root };
  const result = await runProcess([...commandFor(script, { ...config, root }), ...args], {
    cwd: workdir,
    env,
    stdin,
    signal,
  });
  // Input files are returned too, so that the next call can continue from this one.
  keepFiles(workdir, keep);
  return {
    exit_code: result.code ?? 128 + osConstants.signals[result.signal ?? 'SIGKILL'],
    stdout: result.stdout,
    // Tracebacks show paths relative to the skill, not host paths.
    stderr: [root, config.root].reduce(
      (text, folder) => text.replaceAll(`file://${folder}/`, '').replaceAll(`${folder}/`, ''),
      result.stderr,
    ),
  };
}

function keepFiles(folder: string, keep: Context['keep']): void {
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.isFile()) keep(path);
    else if (entry.isDirectory() && !CACHES.includes(entry.name)) keepFiles(path, keep);
  }
}

/**
 * The root of the skill's copy that is prepared for Node. All scripts run from it, because any of them may
 * start Node.
 */
function preparedRoot({ root, modules }: ScriptConfig): string {
  const [path, copy] = Object.entries(modules)[0] ?? [];
  return path && copy ? path.split('/').reduce((folder) => dirname(folder), copy) : root;
}

const BY_EXTENSION: Record<string, string> = { '.sh': 'bash', '.bash': 'bash', '.rb': 'ruby', '.pl': 'perl' };
const NODE_FILE = /\.[cm]?[jt]s$/;
const NODE_PROGRAM = /^(?:node(?:js)?|npx|tsx|ts-node|bun|deno)$/;
const PYTHON_PROGRAM = /^(?:python[\d.]*|uv|pipx)$/;
const SHELL_PROGRAM = /^(?:ba|da|z)?sh$/;
/** Like `python -m`, but puts the script's folder on `sys.path` instead of the folder with the caller's files. */
const RUN_AS_MODULE =
  'import sys; sys.path[0] = sys.argv.pop(1); import runpy; runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)';

/** The command that runs a script, chosen by its extension or its `#!` line. The script need not be executable. */
function commandFor(script: string, config: ScriptConfig): string[] {
  const file = join(config.root, script);
  if (NODE_FILE.test(script)) return [process.execPath, config.modules[script] ?? file];
  const raw = readFileSync(file, 'utf8');
  if (raw.startsWith('\x7fELF')) return [file];
  const source = raw.replace(/^\uFEFF/, '');
  const [program = BY_EXTENSION[extname(script)], ...options] = shebangOf(source);
  if (script.endsWith('.py') || PYTHON_PROGRAM.test(program ?? ''))
    return pythonCommand(script, source, config);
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

/** The interpreter's name and options. Its folder is dropped, because that was a path on the author's machine. */
function shebangOf(source: string): string[] {
  const words = /^#!\s*(\S.*)/.exec(source)?.[1]?.trim().split(/\s+/) ?? [];
  const start = words.findIndex((word) => basename(word) !== 'env' && !/^-|=/.test(word));
  return start === -1 ? [] : [basename(words[start] ?? ''), ...words.slice(start + 1)];
}

function pythonCommand(script: string, source: string, { root, python }: ScriptConfig): string[] {
  if (!python) throw new SkillError(`${script} needs Python 3, which is not installed.`, 'UNAVAILABLE');
  const file = join(root, script);
  const isModule = /^from \./m.test(source) && /^[^.]+\/[^.]+\.py$/.test(script);
  return isModule
    ? [python, '-c', RUN_AS_MODULE, dirname(file), script.slice(0, -3).replaceAll('/', '.')]
    : [python, file];
}

function findProgram(name: string): string | undefined {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync);
}

/** Standard output and standard error together. */
const MAX_OUTPUT_BYTES = 8 * 2 ** 20;
/** How long a script's children, such as `tee`, may keep writing after it exits. */
const LINGER_MS = 250;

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
        if ((sizeBytes += chunk.length) <= MAX_OUTPUT_BYTES) chunks.push(chunk);
        else child.kill('SIGKILL');
      });
    const [code, signal] = (await once(child, 'exit')) as [ProcessResult['code'], ProcessResult['signal']];
    // Timers run before pipes are read, so wait for one more event loop iteration.
    await Promise.race([drained, setTimeout(LINGER_MS).then(() => setImmediate())]);
    if (sizeBytes > MAX_OUTPUT_BYTES)
      throw new SkillError(
        `The script printed more than ${MAX_OUTPUT_BYTES / 2 ** 20} MB; write large output to a file instead.`,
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
