// Usage: npx tsx bench/repair.ts FOLDER, where FOLDER/calls.jsonl has a valid {input_schema, input} on each line.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { Failure } from '../src/core/errors.ts';
import { isJsonObject, type Json, parseJson, stringifyJson } from '../src/core/json.ts';
import { objectOf } from '../src/schema/keywords.ts';
import { normalizeSchema } from '../src/schema/normalize.ts';
import { prepareInput } from '../src/schema/validate.ts';
import { type Damage, REPAIRABLE, UNREPAIRABLE, type ValidCall } from './repair/damage.ts';

type Tally = Record<'texts' | 'same as original' | 'rejected' | 'other meaning', number>;

const MIN_REPAIR_RATE = 0.98;
const [folder] = process.argv.slice(2);
if (!folder) throw new Error('Specify the folder that contains calls.jsonl.');
const calls = readFileSync(join(folder, 'calls.jsonl'), 'utf8')
  .split('\n')
  .filter((line) => line.trim())
  .map((line) => parseJson(line) as unknown as ValidCall)
  .map(({ input, input_schema }) => ({ input, input_schema: normalizeSchema(input_schema).schema }));

const valid = measure({ valid: ({ input }) => [stringifyJson(input)] });
const repairable = measure(REPAIRABLE);
const unrepairable = measure(UNREPAIRABLE);
const repairRate = repairable['same as original'] / repairable.texts;
const wronglyAccepted = repairable['other meaning'] + unrepairable.texts - unrepairable.rejected;
console.log(`valid calls unchanged: ${valid['same as original']} of ${valid.texts}`);
console.log(
  `repairable texts restored to the original: ${(repairRate * 100).toFixed(2)}% of ${repairable.texts}`,
);
console.log(
  `texts accepted with a different meaning, or wrongly accepted: ${wronglyAccepted} of ${repairable.texts + unrepairable.texts}`,
);
if (valid['same as original'] < valid.texts || repairRate < MIN_REPAIR_RATE || wronglyAccepted > 0)
  process.exitCode = 1;

function measure(damages: Record<string, Damage>): Tally {
  const empty = (): Tally => ({ texts: 0, 'same as original': 0, rejected: 0, 'other meaning': 0 });
  const total = empty();
  const rows = Object.entries(damages).map(([name, damage]) => {
    const row = empty();
    for (const call of calls)
      for (const text of damage(call))
        for (const column of ['texts', classify(call, text)] as const)
          for (const tally of [row, total]) tally[column]++;
    return [name, row];
  });
  console.table(Object.fromEntries(rows));
  return total;
}

function classify({ input, input_schema: inputSchema }: ValidCall, text: string): keyof Tally {
  try {
    const received = prepareInput({ inputSchema }, { source: 'text', text }).input;
    return isSameCall(received, input, inputSchema) ? 'same as original' : 'other meaning';
  } catch (error) {
    if (error instanceof Failure && error.code === 'INVALID_PARAMS') return 'rejected';
    throw error;
  }
}

/** Compares deeply, allowing members that were not sent to have the schema's default. */
function isSameCall(received: Json | undefined, sent: Json | undefined, schema: Json | undefined): boolean {
  const { properties, items, default: fallback } = objectOf(schema);
  if (sent === undefined) return isDeepStrictEqual(received, fallback);
  if (Array.isArray(received) && Array.isArray(sent))
    return (
      received.length === sent.length && sent.every((item, index) => isSameCall(received[index], item, items))
    );
  if (!isJsonObject(received) || !isJsonObject(sent)) return received === sent;
  return Object.keys({ ...received, ...sent }).every((key) =>
    isSameCall(received[key], sent[key], objectOf(properties)[key]),
  );
}
