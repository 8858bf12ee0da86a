#!/usr/bin/env node
import { Command } from 'commander';
import { Failure, messageOf } from '../core/errors.ts';
import { packageVersion } from '../core/package-files.ts';
import { agentCommand } from './commands/agent.ts';
import { describeCommand, listCommand } from './commands/catalog.ts';
import { depsCommand } from './commands/deps.ts';
import { doctorCommand } from './commands/doctor.ts';
import { jobCommand } from './commands/job.ts';
import { exportCommand, replayCommand } from './commands/journal.ts';
import { lintCommand } from './commands/lint.ts';
import { mcpCommand } from './commands/mcp.ts';
import { moveCommand } from './commands/move.ts';
import { newCommand } from './commands/new.ts';
import { publishCommand } from './commands/publish.ts';
import { releaseCommand, rollbackCommand } from './commands/release.ts';
import { retireCommands } from './commands/retire.ts';
import { reviewCommand } from './commands/review.ts';
import { routeCommand } from './commands/route.ts';
import { runCommand } from './commands/run.ts';
import { serveCommand } from './commands/serve.ts';
import { shadowCommand } from './commands/shadow.ts';
import { testCommand } from './commands/test.ts';
import { printable } from './output.ts';

const program = new Command('skillhost')
  .description('Runs versioned, validated, sandboxed skills for AI agents.')
  .version(packageVersion)
  // So that `run ID --version 2` passes an argument to the skill.
  .enablePositionalOptions();

const groups = {
  'Serving:': [serveCommand(), mcpCommand(), doctorCommand(), moveCommand()],
  'Working on skills:': [
    newCommand(),
    listCommand(),
    describeCommand(),
    routeCommand(),
    runCommand(),
    lintCommand(),
    testCommand(),
    depsCommand(),
  ],
  'Talking to a running service:': [
    jobCommand(),
    publishCommand(),
    releaseCommand(),
    shadowCommand(),
    rollbackCommand(),
    ...retireCommands(),
    agentCommand(),
    reviewCommand(),
    exportCommand(),
    replayCommand(),
  ],
};
for (const [heading, commands] of Object.entries(groups))
  for (const command of commands) program.addCommand(command.helpGroup(heading));

// A reader that stops early, such as `head`, is no fault.
process.stdout.on('error', () => undefined);

try {
  await program.parseAsync();
} catch (error) {
  console.error(
    `skillhost: ${error instanceof Failure ? `${error.code}: ` : ''}${printable(messageOf(error), '\n')}`,
  );
  if (error instanceof Failure && error.detail) console.error(printable(error.detail, '\n'));
  process.exitCode = 1;
}
