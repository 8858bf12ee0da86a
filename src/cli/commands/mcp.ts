import { InvalidArgumentError, type Command } from 'commander';
import type { Flags } from '../../app/settings.ts';
import { LOCAL_CALLER } from '../../core/caller.ts';
import { tryJson } from '../../core/json-values.ts';
import { isJsonObject, type JsonObject } from '../../core/json.ts';
import { localCommand, withHost } from '../local.ts';
import { showLoadErrors } from '../report.ts';

interface McpFlags extends Flags {
  meta?: boolean;
  results?: boolean;
  tag?: string;
  context?: JsonObject;
}

export function mcpCommand(): Command {
  return localCommand('mcp')
    .description('serve the skills to one MCP client, over standard input and output')
    .option(
      '--meta',
      'offer four tools that list, search, describe and invoke skills, in place of one for each',
    )
    .option('--results', 'offer get_result, even with no skill that runs as a job')
    .option('--tag <tag>', 'list only the skills with this tag')
    .option('--context <json>', 'what every call sees as ctx.context', contextOf)
    .action(async ({ meta, results, tag, context, ...flags }: McpFlags) => {
      const { serveOverStdio } = await import('../../mcp/stdio.ts');
      const peer = {
        options: { caller: LOCAL_CALLER, context },
        choice: { meta, results, tag },
        origin: 'skillhost://local',
      };
      const stopped = new Promise((resolve) => process.once('SIGTERM', resolve).once('SIGINT', resolve));
      await withHost(flags, async (service) => {
        showLoadErrors(service.registry.problems);
        await serveOverStdio(service, peer, { input: process.stdin, output: process.stdout, stopped });
      });
    });
}

function contextOf(text: string): JsonObject {
  const context = tryJson(text);
  if (isJsonObject(context)) return context;
  throw new InvalidArgumentError('It must be a JSON object.');
}
