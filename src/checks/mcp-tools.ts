import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Call, LOCAL_CALLER, type Secrets } from '../core/call.ts';
import { Failure } from '../core/errors.ts';
import { type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import { TOOLS_FILE } from '../kinds/mcp/definition.ts';
import { isMcpSkill, listTools } from '../kinds/mcp/mcp.ts';
import type { SessionServices } from '../kinds/mcp/sessions.ts';
import { shorten } from '../schema/values.ts';
import { decodeText, parseJsonDocument } from '../skill/document.ts';
import { exactDifferences } from './json-diff.ts';
import { CHECK_LIMITS } from './limits.ts';
import type { Check } from './rules.ts';

/** Long enough to show a whole description, where an instruction for the model may hide at the end. */
const MAX_SHOWN_CHARS = 4000;

/** Asks each imported MCP server for its tools, and reports how they differ from the recorded ones. */
export function mcpToolsCheck(services: SessionServices, secrets: Secrets | undefined): Check {
  const checked = new Set<string>();
  return async function* ({ skill }) {
    const { folder } = skill.source;
    if (!isMcpSkill(skill) || checked.has(folder)) return;
    checked.add(folder);
    let current: JsonObject[];
    try {
      current = await listTools(skill, new Call({ caller: LOCAL_CALLER, secrets }), services);
    } catch (thrown) {
      const message = `The server's tools could not be compared with the recorded ones: ${Failure.from(thrown).message}`;
      yield { rule: 'mcp-unreachable', at: ['mcp'], message };
      return;
    }
    const record = parseJsonDocument(
      decodeText(await readFile(join(await skill.source.snapshot(), TOOLS_FILE))),
    );
    for (const { index, message } of toolDifferences(record.value as JsonObject[], current)) {
      const line = index === undefined ? 1 : record.lineOf([index]);
      yield { rule: 'mcp-tools-changed', at: { file: join(folder, TOOLS_FILE), line }, message };
    }
  };
}

/** `index` is the tool's position in `recorded`. */
export function toolDifferences(
  recorded: readonly JsonObject[],
  current: readonly JsonObject[],
): { index?: number; message: string }[] {
  const added = current
    .filter((tool) => !recorded.some(({ name }) => name === tool.name))
    .map(({ name, description }) => ({
      message: `The server has a new tool ${show(name)}: ${show(description)}`,
    }));
  const changed = recorded.flatMap((tool, index) => {
    const now = current.find(({ name }) => name === tool.name);
    if (!now) return [{ index, message: `The server no longer has the tool ${show(tool.name)}.` }];
    return exactDifferences(tool, now)
      .slice(0, CHECK_LIMITS.differences)
      .map(({ path, expected, received }) => ({
        index,
        message: `In the tool ${show(tool.name)}, ${path.slice(1)} was ${show(expected)} and is now ${show(received)}.`,
      }));
  });
  return [...changed, ...added];
}

function show(value: Json | undefined): string {
  return value === undefined ? 'not set' : shorten(stringifyJson(value), MAX_SHOWN_CHARS);
}
