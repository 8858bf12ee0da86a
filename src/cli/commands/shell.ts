import { spawnSync } from 'node:child_process';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { text as readText } from 'node:stream/consumers';
import type { Command } from 'commander';
import type { Flags } from '../../app/settings.ts';
import { Call, LOCAL_CALLER } from '../../core/call.ts';
import { OUTPUT_RULES } from '../../workspaces/limits.ts';
import type { RunData } from '../../workspaces/run.ts';
import type { Workspaces } from '../../workspaces/workspaces.ts';
import { localCommand, withHost } from '../local.ts';
import {
  readAttachments,
  readSecrets,
  type RunOptions,
  withAttach,
  withSaveTo,
  withSecrets,
} from '../options.ts';
import { printable, showLoadErrors } from '../output.ts';

/** The policy lowers it to its own limit. */
const TIMEOUT = '1d';

export function shellCommand(): Command {
  return withAttach(withSecrets(withSaveTo(localCommand('shell'))))
    .description('run bash in a new workspace: interactively, or the script on standard input')
    .argument('[refs...]', 'the skills to put in $SKILLS_DIR')
    .option('-c, --command <code>', 'run this instead of reading standard input')
    .action(async (skills: string[], flags: Flags & RunOptions & { command?: string }) => {
      const request = {
        skills,
        files: await readAttachments(flags.attach),
        secrets: await readSecrets(flags.secrets),
      };
      await withHost({ ...flags, workspaces: true, role: 'api' }, async ({ registry, workspaces }) => {
        showLoadErrors(registry.problems);
        const { id } = await workspaces!.create({ caller: LOCAL_CALLER, ...request });
        const shell = new Shell(workspaces!, id);
        process.on('SIGINT', shell.interrupt);
        try {
          if (flags.command === undefined && process.stdin.isTTY) await shell.interact();
          else await shell.run(flags.command ?? (await readText(process.stdin)));
          if (flags.saveTo) await shell.saveTo(flags.saveTo);
        } finally {
          await workspaces!.delete(id, LOCAL_CALLER);
        }
      });
    });
}

class Shell {
  #running: Call | undefined;

  constructor(
    private readonly workspaces: Workspaces,
    private readonly id: string,
  ) {}

  readonly interrupt = (): void => this.#running?.cancel();

  async interact(): Promise<void> {
    const terminal = createInterface({ input: process.stdin, output: process.stderr, prompt: '$ ' });
    let code = '';
    const prompt = (): void => {
      terminal.setPrompt(code ? '> ' : '$ ');
      terminal.prompt();
    };
    terminal.on('SIGINT', () => {
      if (this.#running) return this.interrupt();
      code = '';
      terminal.write(null, { ctrl: true, name: 'u' });
      process.stderr.write('\n');
      prompt();
    });
    let isOpen = true;
    terminal.once('close', () => (isOpen = false));
    prompt();
    for await (const line of terminal) {
      if (code === '' && line.trim() === 'exit') break;
      if (!isIncomplete((code += `${line}\n`))) {
        await this.run(code);
        code = '';
      }
      if (isOpen) prompt();
    }
    terminal.close();
  }

  /** The process exits with the last run's exit code. */
  async run(code: string): Promise<void> {
    this.#running = new Call({ caller: LOCAL_CALLER });
    const value = { language: 'bash', code, timeout: TIMEOUT };
    const outcome = await this.workspaces.run(this.id, this.#running, { source: 'program', value });
    this.#running = undefined;
    const data = outcome.success
      ? (outcome.data as RunData)
      : {
          exit_code: 1,
          stdout: '',
          stderr: `skillhost: ${outcome.error.code}: ${outcome.error.message}\n`,
          restarted: false,
        };
    if (data.restarted) console.error('skillhost: the shell was restarted.');
    for (const name of ['stdout', 'stderr'] as const) {
      const whole =
        outcome.success && outcome.files?.find(({ path }) => path.endsWith(`/${outcome.id}.${name}.txt`));
      const text = whole ? await readText((await this.#open(whole.path)).parts) : data[name];
      process[name].write(process[name].isTTY ? printable(text, '\n\t') : text);
    }
    process.exitCode = data.exit_code;
  }

  async saveTo(folder: string): Promise<void> {
    for (const { path } of await this.workspaces.listFiles(this.id, LOCAL_CALLER)) {
      if (path.startsWith(`${OUTPUT_RULES.outputFolder}/`)) continue;
      await mkdir(dirname(join(folder, path)), { recursive: true });
      await writeFile(join(folder, path), (await this.#open(path)).parts);
    }
  }

  #open(path: string): ReturnType<Workspaces['openFile']> {
    return this.workspaces.openFile(this.id, LOCAL_CALLER, path);
  }
}

/** Whether a quote, block or here-document is still open. `bash -n` parses the code without running it. */
function isIncomplete(code: string): boolean {
  const { stderr } = spawnSync('bash', ['-n'], {
    input: code,
    encoding: 'utf8',
    env: { PATH: process.env.PATH },
  });
  return code.endsWith('\\\n') || /unexpected (?:end of file|EOF)|delimited by end-of-file/.test(stderr);
}
