import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { serveCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';

const MB = 1024 ** 2;
const echo = 'export const run = (input) => input;';
const act = `import fs from 'node:fs';
export function run({ act }) {
  if (act === 'result') return 'x'.repeat(200 * 2 ** 20);
  if (act === 'deep') return JSON.parse('['.repeat(2000) + ']'.repeat(2000));
  if (act === 'print') for (;;) console.log('x'.repeat(1e6));
  if (act === 'raw') for (;;) fs.writeSync(1, 'x'.repeat(1e4));
  for (const held = []; ; ) held.push(Buffer.alloc(1e7, 1));
}`;
const schema = `input_schema: {type: object, properties: {word: {type: string, pattern: '^(a+)+$'}, ahead: {type: string, pattern: '^(?=a)(a+)+$'}, list: {type: array, items: {type: integer}}, set: {type: array, uniqueItems: true}}}`;
const aliases = Array.from(
  { length: 12 },
  (_, at) => `  a${at + 1}: &a${at + 1} [${Array(9).fill(`*a${at}`)}]`,
).join('\n');

let s: Awaited<ReturnType<typeof serveCli>>;
beforeAll(async () => {
  const skills = writeFiles(tempFolder(), {
    ...codeSkill('echo', echo),
    ...codeSkill('strict', echo, schema),
    ...codeSkill('act', act, 'timeout: 50s'),
    ...codeSkill(
      'again',
      `export const run = (_, ctx) => ctx.invoke('again');`,
      'permissions: {skills: [again]}',
    ),
    ...codeSkill('bomb', echo, `parameter_examples:\n  a0: &a0 [x]\n${aliases}`),
    ...codeSkill('huge', echo, `# ${'x'.repeat(50 * MB)}`),
    'each/workflow.yaml': 'steps: [{skill: echo, for_each: "{{request.items}}", inputs: {item: "{{item}}"}}]',
  });
  s = await serveCli(['--skills', skills], { env: { NODE_OPTIONS: '--max-old-space-size=256' } });
});
afterEach(async () => expect((await s.invoke('echo', { still: 'up' })).data).toEqual({ still: 'up' }));
afterAll(() => s.stop());

const invoke = (id: string) => `/v1/skills/${id}/invoke`;
const times = (count: number, item: unknown) => Array<unknown>(count).fill(item);

test.each<[string, string, () => unknown, string]>([
  ['a huge body', invoke('echo'), () => ({ input: { text: 'x'.repeat(11 * MB) } }), 'TOO_LARGE'],
  ['deep nesting', invoke('echo'), () => '['.repeat(9 * MB), 'INVALID_PARAMS'],
  ['deep nesting in text', invoke('echo'), () => ({ input: '{a:'.repeat(3 * MB) }), 'INVALID_PARAMS'],
  ['a long integer', invoke('echo'), () => `{"input":{"n":${'9'.repeat(9 * MB)}}}`, 'INVALID_PARAMS'],
  ['a hostile string', invoke('strict'), () => ({ input: { word: `${'a'.repeat(MB)}!` } }), 'INVALID_PARAMS'],
  [
    'the same, with a lookahead',
    invoke('strict'),
    () => ({ input: { ahead: `${'a'.repeat(99)}!` } }),
    'INVALID_PARAMS',
  ],
  ['a million faults', invoke('strict'), () => ({ input: { list: times(1e6, 'x') } }), 'INVALID_PARAMS'],
  [
    'a long set',
    invoke('strict'),
    () => ({ input: { set: Array.from({ length: 2e5 }, (_, at) => [at % 199_999]) } }),
    'INVALID_PARAMS',
  ],
  [
    'many unknown names',
    invoke('strict'),
    () => ({ input: Object.fromEntries(Array.from({ length: 3e5 }, (_, at) => [`k${at}`, 1])) }),
    'INVALID_PARAMS',
  ],
  [
    'many files',
    invoke('echo'),
    () => ({ files: Object.fromEntries(Array.from({ length: 3e5 }, (_, at) => [`f${at}`, ''])) }),
    'TOO_LARGE',
  ],
  ['many items', invoke('each'), () => ({ input: { items: times(1e6, 1) } }), 'RESOURCE_EXCEEDED'],
  [
    'many tool calls',
    '/v1/tool-calls',
    () => ({ format: 'anthropic', calls: times(1e5, { id: 'a', name: 'echo', input: {} }) }),
    'TOO_LARGE',
  ],
  ['a long query', '/v1/route', () => ({ query: 'word '.repeat(MB) }), 'INVALID_PARAMS'],
  ['a long extraction', '/v1/skills/strict/extract', () => ({ text: 'word '.repeat(MB) }), 'TOO_LARGE'],
  ['endless recursion', invoke('again'), () => ({}), 'RESOURCE_EXCEEDED'],
  ...['result', 'deep', 'print', 'raw', 'memory'].map((name): [string, string, () => unknown, string] => [
    `a handler past its limit: ${name}`,
    invoke('act'),
    () => ({ input: { act: name } }),
    'RESOURCE_EXCEEDED',
  ]),
])('under a 256 MB heap, %s is refused briefly', async (_name, path, body, code) => {
  const answer = await s.request('POST', path, body());
  let { error } = answer.body;
  while (error?.cause) error = error.cause;
  expect(error).toMatchObject({ code });
  expect(JSON.stringify(answer.body).length).toBeLessThan(20_000);
});

test('an alias bomb and a huge manifest are load errors that name the limit', async () => {
  const { problems } = (await s.admin('GET', '/v1/problems')).body;
  const messageOf = (id: string) => problems.find(({ file }: any) => file.includes(`/${id}/`)).message;
  expect([messageOf('bomb'), messageOf('huge')]).toEqual([
    expect.stringMatching(/alias/),
    expect.stringMatching(/2 ?MB/),
  ]);
});
