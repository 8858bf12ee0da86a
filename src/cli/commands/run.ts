import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Command } from 'commander';
import type { Service } from '../../app/service.ts';
import type { Flags } from '../../app/settings.ts';
import { Call } from '../../core/call.ts';
import { LOCAL_CALLER } from '../../core/caller.ts';
import { localCommand, withService } from '../local.ts';
import { printJson } from '../output.ts';
import { ProgressBar } from '../progress.ts';
import { showLoadErrors } from '../report.ts';
import { runArguments } from '../run-arguments.ts';
import { readAttachments, withRunOptions, type RunOptions } from '../run-options.ts';

export function runCommand(): Command {
  return withRunOptions(localCommand('run'))
    .description('call a skill once, with no server, and print the result')
    .option('--json', 'print JSON, as it always does')
    .action(async (ref: string, words: string[], flags: Flags & RunOptions) => {
      const received = await runArguments(flags.input, words);
      const files = await readAttachments(flags.attach);
      await withService(flags, async (service) => {
        const bar = new ProgressBar();
        const call = new Call({ caller: LOCAL_CALLER, sink: bar.show });
        process.once('SIGINT', () => call.cancel());
        service.pipeline.observe(({ failure }) => void (failure?.detail && console.error(failure.detail)));
        const outcome = await service.pipeline.invoke({ call, target: ref, arguments: received, files });
        bar.end();
        printJson(outcome);
        if (outcome.version === undefined) showLoadErrors(service.registry.problems);
        if (!outcome.success) process.exitCode = 1;
        else if (outcome.files && flags.saveTo) await saveFiles(service, call, flags.saveTo);
      });
    });
}

async function saveFiles({ keptFiles }: Service, call: Call, folder: string): Promise<void> {
  for (const { path, content } of await keptFiles.load(call.id, call.caller)) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    await writeFile(join(folder, path), content);
  }
}
