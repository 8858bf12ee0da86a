import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { MB } from '../../src/core/units.ts';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

setFlagsFromString('--expose-gc');
const gc = runInNewContext('gc') as () => void;

let s: TestService;
beforeAll(async () => {
  const code = `export const run = () => console.log('the only line with text' + ('\\n' + ' '.repeat(999)).repeat(1000)) ?? 1;`;
  s = await startService({ skills: codeSkill('prints', code) });
});
afterAll(() => s.close());

/** The growth of the live heap over 20 runs of `action`, each of which handles a megabyte of text. */
async function retainedMb(action: () => Promise<unknown>): Promise<number> {
  const heapMb = () => (gc(), process.memoryUsage().heapUsed / MB);
  await action();
  const before = heapMb();
  for (let count = 0; count < 20; count++) await action();
  return heapMb() - before;
}

test('a logged line does not keep the rest of the output in memory', async () => {
  const calls: unknown[] = [];
  s.service.pipeline.observe(({ request }) => void calls.push(request.call.logs));
  expect(await retainedMb(() => s.invoke('prints'))).toBeLessThan(8);
  expect(calls.at(-1)).toMatchObject([{ message: 'the only line with text' }]);
});

test.each(['', '@'])(
  'the record of an unknown tool keeps only the start of its name%s',
  async (separator) => {
    const name = `a_tool_that_does_not_exist${separator}`.padEnd(MB - 1000, 'x');
    const send = () => s.request('POST', '/v1/tool-calls', { calls: [{ id: 'c1', function: { name } }] });
    expect(await retainedMb(send)).toBeLessThan(8);
    expect((await s.admin('GET', '/v1/calls?limit=1')).body.calls[0].skill).toMatch(/^a_tool_that/);
  },
);
