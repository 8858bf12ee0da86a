#!/usr/bin/env node
import { Command } from 'commander';
import { Failure, messageOf } from '../core/errors.ts';
import { packageVersion } from '../core/files.ts';
import { agentCommand } from './commands/agent.ts';
import { approvalCommand } from './commands/approval.ts';
import { lintCommand, testCommand } from './commands/checks.ts';
import { exportCommand, logsCommand, replayCommand, reviewCommand } from './commands/history.ts';
import { importFunctionsCommand, importMcpCommand } from './commands/import-code.ts';
import { importCommand } from './commands/import.ts';
import { jobCommand } from './commands/job.ts';
import { keyCommand, signInCommand } from './commands/key.ts';
import {
  publishCommand,
  releaseCommand,
  retireCommands,
  rollbackCommand,
  shadowCommand,
} from './commands/releases.ts';
import { doctorCommand, mcpCommand, moveCommand, reloadCommand, serveCommand } from './commands/serving.ts';
import { shellCommand } from './commands/shell.ts';
import { depsCommand, describeCommand, listCommand, newCommand, runCommand } from './commands/skills.ts';
import { routeCommand } from './commands/route.ts';
import { printable } from './output.ts';

const program = new Command('skillhost')
  .description('Runs versioned, validated, sandboxed skills for AI agents.')
  .version(packageVersion)
  // Lets `run ID --version 2` pass `--version` to the skill.
  .enablePositionalOptions();

const groups = {
  'Serving:': [serveCommand(), mcpCommand(), doctorCommand(), moveCommand()],
  'Working on skills:': [
    newCommand(),
    importCommand().addCommand(importMcpCommand()).addCommand(importFunctionsCommand()),
    listCommand(),
    describeCommand(),
    routeCommand(),
    runCommand(),
    shellCommand(),
    lintCommand(),
    testCommand(),
    depsCommand(),
  ],
  'Talking to a running service:': [
    jobCommand(),
    approvalCommand(),
    publishCommand(),
    releaseCommand(),
    shadowCommand(),
    rollbackCommand(),
    ...retireCommands(),
    agentCommand(),
    keyCommand(),
    signInCommand(),
    reviewCommand(),
    logsCommand(),
    exportCommand(),
    replayCommand(),
    reloadCommand(),
  ],
};
for (const [heading, commands] of Object.entries(groups))
  for (const command of commands) program.addCommand(command.helpGroup(heading));

// Ignore EPIPE when the reader, such as `head`, exits early.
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
