import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startRegistry } from '../import/registry.ts';
import { runCli } from '../support/cli.ts';
import { type Files, tempFolder, writeFiles } from '../support/files.ts';
import { startService } from '../support/service.ts';

let registry: Awaited<ReturnType<typeof startRegistry>>;
beforeAll(async () => void (registry = await startRegistry()));
afterAll(() => registry.close());

/** Imports, checks that lint finds no error and no disagreement, and serves the result. */
async function serveImport(files: Files, [kind, name, ...rest]: string[], env: Record<string, string> = {}) {
  const folder = writeFiles(tempFolder(), files);
  const options = { cwd: folder, env: { ...registry.env, ...env } };
  const imported = await runCli(
    ['import', kind!, name!, '--out', 'skills', '--data', 'data', ...rest],
    options,
  );
  expect(imported).toMatchObject({ code: 0, stderr: '', stdout: expect.not.stringContaining('skipped') });
  expect(await runCli(['lint', '--data', 'data'], options)).toMatchObject({
    code: 0,
    stdout: expect.not.stringMatching(/signature|\[mcp-/),
  });
  const service = await startService({ folder, env });
  onTestFinished(() => service.close());
  return {
    ...service,
    describe: async (id: string) => (await service.request('GET', `/v1/skills/${id}`)).body,
  };
}

const MODELS = `
from datetime import date
from typing import List, Optional
from pydantic import BaseModel, Field

class Stop(BaseModel):
    city: str = Field(description="A city.", min_length=2)
    zip_code: Optional[str] = Field(None, alias="zipCode")

class Trip(BaseModel):
    first: Stop
    day: date
    then: Optional["Trip"] = None

def plan(stops: List[Stop], day: date, seats: int = Field(1, ge=1, description="How many.")) -> Trip:
    """Plans a trip."""
    return Trip(first=Stop(city=stops[0].city * seats), day=day)
`;

test.each([
  ["the system's pydantic", '/usr/bin:/bin'],
  ['pydantic 2', `${resolve('.tools/pydantic2/bin')}:/usr/bin:/bin`],
])('%s gives schemas that its models pass', async (_name, PATH) => {
  const service = await serveImport({ 'trips.py': MODELS }, ['functions', 'trips.py'], { PATH });
  const { input_schema } = await service.describe('plan');
  expect(input_schema.required).toEqual(['stops', 'day']);
  expect(input_schema.properties.seats).toEqual({
    type: 'integer',
    minimum: 1,
    default: 1,
    description: 'How many.',
  });
  expect(JSON.stringify(input_schema)).toContain('A city.');
  const day = '2030-01-31';
  expect(await service.invoke('plan', { stops: [{ city: 'Oslo', zipCode: null }], day })).toMatchObject({
    data: { first: { city: 'Oslo', zipCode: null }, day, then: null },
  });
  expect((await service.invoke('plan', { stops: [{ city: 'O' }], day })).error.code).toBe('INVALID_PARAMS');
});

const TOOLS = `
import { tool as langchainTool } from '@langchain/core/tools';
import { jsonSchema, tool } from 'ai';
import * as v from 'valibot';
import { z } from 'zod';
import * as mini from 'zod/mini';
import { z as z3 } from 'zod/v3';

const execute = async ({ n }: { n: number }) => ({ twice: n * 2 });
export const withZod = tool({ description: 'Doubles.', inputSchema: z.object({ n: z.number() }), execute });
export const withZod3 = tool({ description: 'Doubles.', inputSchema: z3.object({ n: z3.number() }), execute });
export const withMini = tool({ description: 'Doubles.', inputSchema: mini.object({ n: mini.number() }), execute });
export const withValibot = tool({ description: 'Doubles.', inputSchema: v.object({ n: v.number() }), execute });
export const streaming = tool({
  description: 'Doubles.',
  inputSchema: jsonSchema({ type: 'object', properties: { n: { type: 'number' } }, required: ['n'] }),
  async *execute(input) {
    yield { twice: 0 };
    yield execute(input);
  },
});
export default [langchainTool(execute, { name: 'with_langchain', description: 'Doubles.', schema: z.object({ n: z.number() }) })];
`;

test(
  "the AI SDK's and LangChain's tools are imported, with each schema library",
  { timeout: 240_000 },
  async () => {
    const service = await serveImport({ 'tools.ts': TOOLS }, ['functions', 'tools.ts']);
    for (const id of ['withZod', 'withZod3', 'withMini', 'withValibot', 'streaming', 'with_langchain']) {
      expect(await service.describe(id)).toMatchObject({
        description: 'Doubles.',
        input_schema: { properties: { n: { type: 'number' } }, required: ['n'] },
      });
      expect(await service.invoke(id, { n: 2 })).toMatchObject({ skill: id, data: { twice: 4 } });
    }
  },
);

test("the memory server's npx command is installed, pinned and run", { timeout: 240_000 }, async () => {
  const name = '@modelcontextprotocol/server-memory';
  const command = ['env', 'MEMORY_FILE_PATH=${HOME}/memory.jsonl', 'npx', '-y', name];
  const service = await serveImport({}, ['mcp', 'memory', '--', ...command]);
  const read = (...path: string[]) => JSON.parse(readFileSync(join(...path, 'package.json'), 'utf8'));
  expect(read(service.skillsDir, 'memory').dependencies).toEqual({
    [name]: read('node_modules', name).version,
  });
  const entities = [{ name: 'Ada', entityType: 'person', observations: [] }];
  await service.invoke('memory_create_entities', { entities });
  expect((await service.invoke('memory_read_graph')).data.entities).toEqual(entities);
});
