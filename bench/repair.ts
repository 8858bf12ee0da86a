import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { Failure } from '../src/core/errors.ts';
import { isJsonObject, type Json, parseJson, stringifyJson } from '../src/core/json.ts';
import { objectOf } from '../src/schema/keywords.ts';
import { normalizeSchema } from '../src/schema/normalize.ts';
import { prepareInput } from '../src/schema/validate.ts';
import { type Damage, MENDABLE, UNMENDABLE, type ValidCall } from './repair/damage.ts';

// Usage: npx tsx bench/mending.ts FOLDER, where FOLDER/calls.jsonl has a valid {input_schema, input} on each line.

type Tally = Record<'texts' | 'as the original' | 'refused' | 'other meaning', number>;

const LEAST_MENDED = 0.98;
const [folder] = process.argv.slice(2);
if (!folder) throw new Error('Name the folder that holds calls.jsonl.');
const calls = readFileSync(join(folder, 'calls.jsonl'), 'utf8')
  .split('\n')
  .filter((line) => line.trim())
  .map((line) => parseJson(line) as unknown as ValidCall)
  .map(({ input, input_schema }) => ({ input, input_schema: normalizeSchema(input_schema).schema }));

const valid = measure({ valid: ({ input }) => [stringifyJson(input)] });
const mendable = measure(MENDABLE);
const unmendable = measure(UNMENDABLE);
const mended = mendable['as the original'] / mendable.texts;
const wronglyRun = mendable['other meaning'] + unmendable.texts - unmendable.refused;
console.log(`valid calls unchanged: ${valid['as the original']} of ${valid.texts}`);
console.log(`mendable texts that arrive as the original: ${(mended * 100).toFixed(2)}% of ${mendable.texts}`);
console.log(
  `texts that run with another meaning, or should not run: ${wronglyRun} of ${mendable.texts + unmendable.texts}`,
);
if (valid['as the original'] < valid.texts || mended < LEAST_MENDED || wronglyRun > 0) process.exitCode = 1;

function measure(damages: Record<string, Damage>): Tally {
  const empty = (): Tally => ({ texts: 0, 'as the original': 0, refused: 0, 'other meaning': 0 });
  const total = empty();
  const rows = Object.entries(damages).map(([name, damage]) => {
    const row = empty();
    for (const call of calls)
      for (const text of damage(call))
        for (const column of ['texts', fateOf(call, text)] as const)
          for (const tally of [row, total]) tally[column]++;
    return [name, row];
  });
  console.table(Object.fromEntries(rows));
  return total;
}

function fateOf({ input, input_schema: inputSchema }: ValidCall, text: string): keyof Tally {
  try {
    const arrived = prepareInput({ inputSchema }, { source: 'text', text }).input;
    return isSameCall(arrived, input, inputSchema) ? 'as the original' : 'other meaning';
  } catch (error) {
    if (error instanceof Failure && error.code === 'INVALID_PARAMS') return 'refused';
    throw error;
  }
}

/** Equal, but for members that were not sent and hold the schema's default. */
function isSameCall(arrived: Json | undefined, sent: Json | undefined, schema: Json | undefined): boolean {
  const { properties, items, default: fallback } = objectOf(schema);
  if (sent === undefined) return isDeepStrictEqual(arrived, fallback);
  if (Array.isArray(arrived) && Array.isArray(sent))
    return (
      arrived.length === sent.length && sent.every((item, index) => isSameCall(arrived[index], item, items))
    );
  if (!isJsonObject(arrived) || !isJsonObject(sent)) return arrived === sent;
  return Object.keys({ ...arrived, ...sent }).every((key) =>
    isSameCall(arrived[key], sent[key], objectOf(properties)[key]),
  );
}
