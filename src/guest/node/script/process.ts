import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, mkdtempSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { SkillError } from '../skill-error.ts';

/** Standard output and standard error together. */
const MAX_OUTPUT_BYTES = 8 * 2 ** 20;
/** How long after the script's end its children, such as a `tee`, may still write. */
const LINGER_MS = 250;

interface Options {
  cwd: string;
  env: NodeJS.ProcessEnv;
  stdin: string;
  signal: AbortSignal;
}

interface Ended {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

/** Runs a program to its end. Its arguments are an array: no shell reads them. */
export async function runProcess(
  [program = '', ...args]: string[],
  { stdin, ...options }: Options,
): Promise<Ended> {
  const { theirs, ours } = openStreams(options.cwd, stdin);
  const outputs = ours.map((fd) => ({ stream: new Socket({ fd, writable: false }), chunks: [] as Buffer[] }));
  const drained = Promise.allSettled(outputs.map(({ stream }) => once(stream, 'close')));
  try {
    const child = start(program, args, { ...options, stdio: theirs });
    let sizeBytes = 0;
    for (const { stream, chunks } of outputs)
      stream.on('data', (chunk: Buffer) => {
        if ((sizeBytes += chunk.length) <= MAX_OUTPUT_BYTES) chunks.push(chunk);
        else child.kill('SIGKILL');
      });
    const [code, signal] = (await once(child, 'exit')) as [Ended['code'], Ended['signal']];
    // Timers run before pipes are read, hence the further turn.
    await Promise.race([drained, setTimeout(LINGER_MS).then(() => setImmediate())]);
    if (sizeBytes > MAX_OUTPUT_BYTES)
      throw new SkillError(
        `The script printed more than ${MAX_OUTPUT_BYTES / 2 ** 20} MB; have it write a file.`,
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
  options: Omit<Options, 'stdin'> & { stdio: number[] },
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

/** Node's own pipes are sockets, on which `/dev/stdin` and `> /dev/stderr` fail. These are a file and two true pipes. */
function openStreams(workdir: string, stdin: string): { theirs: number[]; ours: number[] } {
  const folder = mkdtempSync(join(workdir, '.streams-'));
  try {
    const input = join(folder, 'in');
    const pipes = [join(folder, 'out'), join(folder, 'err')];
    writeFileSync(input, stdin);
    execFileSync('mkfifo', pipes, { stdio: 'ignore' });
    const ours = pipes.map((pipe) => openSync(pipe, constants.O_RDONLY | constants.O_NONBLOCK));
    return {
      theirs: [openSync(input, 'r'), ...pipes.map((pipe) => openSync(pipe, constants.O_WRONLY))],
      ours,
    };
  } finally {
    rmSync(folder, { recursive: true });
  }
}
