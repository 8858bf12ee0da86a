// Usage: npm run build && npx tsx bench/schema-suite.ts FOLDER
// FOLDER has the draft 2020-12 files of the JSON Schema Test Suite.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { isJsonObject, type Json, type JsonObject, parseJson, stringifyJson } from '../src/core/json.ts';
import { scratchPath } from './harness/scratch.ts';
import { Servers } from './harness/servers.ts';

interface Group {
  description: string;
  schema: JsonObject;
  tests: { description: string; data: Json; valid: boolean }[];
}

const [folder] = process.argv.slice(2);
if (!folder) throw new Error("Specify the folder that contains the suite's files.");
// A skill's schema is an object, and never refers to a remote one.
const groups = readdirSync(folder)
  .filter((name) => name.endsWith('.json'))
  .flatMap((name) => parseJson(readFileSync(join(folder, name), 'utf8')) as unknown as Group[])
  .filter(({ schema }) => isJsonObject(schema) && !stringifyJson(schema).includes('localhost:1234'));

const servers = new Servers();
const { url } = await servers.skillhost(writeSkills());
const tally = { verdicts: 0, skillhost: 0, ajv: 0, unavailable: 0, 'unexpected errors': 0 };
try {
  for (const [index, group] of groups.entries()) await measure(`group_${index}`, group);
} finally {
  await servers.stop();
}
console.table(tally);
if (tally.skillhost < tally.ajv || tally['unexpected errors'] > 0) process.exitCode = 1;

function writeSkills(): string {
  const root = scratchPath();
  for (const [index, { schema, description }] of groups.entries()) {
    const id = `group_${index}`;
    mkdirSync(join(root, id), { recursive: true });
    writeFileSync(join(root, id, 'skill.yaml'), stringifyJson({ id, description, output_schema: schema }));
    writeFileSync(join(root, id, 'exec.mjs'), 'export const run = () => null;');
  }
  return root;
}

async function measure(id: string, { description, schema, tests }: Group): Promise<void> {
  const ajvVerdict = plainAjv(schema);
  for (const test of tests) {
    const verdict = await check(id, test.data);
    tally.verdicts++;
    if (ajvVerdict(test.data) === test.valid) tally.ajv++;
    if (verdict === 'UNAVAILABLE') tally.unavailable++;
    if (verdict === 'UNEXPECTED_ERROR') tally['unexpected errors']++;
    if (verdict === test.valid) tally.skillhost++;
    else console.log(`${description} / ${test.description}: ${verdict}`);
  }
}

/** Returns the verdict, or an error code. */
async function check(id: string, output: Json): Promise<boolean | string | undefined> {
  const response = await fetch(`${url}/v1/skills/${id}/check`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: stringifyJson({ output }),
  });
  const { valid, error } = (await response.json()) as { valid?: boolean; error?: { code: string } };
  return valid ?? error?.code;
}

/** ajv's verdict is undefined where it throws. */
function plainAjv(schema: JsonObject): (data: Json) => unknown {
  const ajv = new Ajv2020({ strict: false, logger: false });
  const plainSchema = JSON.parse(stringifyJson(schema)) as object;
  return (data) => {
    try {
      return ajv.validate(plainSchema, JSON.parse(stringifyJson(data)));
    } catch {
      return undefined;
    }
  };
}
