import { afterAll, beforeAll, expect, test } from 'vitest';
import { ERRORS } from '../../src/core/errors.ts';
import { parseJson } from '../../src/core/json.ts';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { BIG, SKILLS } from './skills.ts';

let s: TestService;
beforeAll(async () => {
  const meet = `let open; const both = new Promise((resolve) => (open = resolve)); let here = 0;
    export async function run({ n }) { if (++here === 2) open(); await both; return { n }; }`;
  s = await startService({
    skills: {
      ...SKILLS,
      ...codeSkill('3d', meet, 'concurrency: 2'),
      ...codeSkill('dice', 'export const run = ({ times = 1 }) => String(Math.random()).repeat(times);'),
      ...codeSkill('sender', 'export const run = () => "x".repeat(20000);', 'permissions: {network: true}'),
      ...codeSkill('private', 'export const run = () => "x".repeat(20000);', 'record: false'),
    },
  });
});
afterAll(() => s.close());

const names = async (query = '') =>
  (await s.request('GET', `/v1/tools?${query}`)).body.tools.map((tool: any) => tool.function.name);
const postCalls = (format: string, calls: unknown[], rest = {}, headers = {}) =>
  s.request('POST', '/v1/tool-calls', { format, calls, ...rest }, headers);

async function callForText(name: string, input: unknown = {}): Promise<string> {
  return (await postCalls('openai', [{ id: 'c', function: { name, arguments: input } }])).body.messages[0]
    .content;
}
const call = async (name: string, input?: unknown): Promise<any> => parseJson(await callForText(name, input));

test('the list has examples, and omits skills that cannot be called', async () => {
  expect(await names()).toEqual(expect.arrayContaining(['echo', 'notes', 'get_result']));
  for (const absent of ['hidden', 'writer']) expect(await names()).not.toContain(absent);
  const [echo, ...others] = (await s.request('GET', '/v1/tools?format=anthropic&tag=orders')).body.tools;
  expect(others).toEqual([]);
  expect(echo.description).toContain('{"id":"B-2"}');
  expect(echo.input_schema.properties.id.description).toContain('"A-17"');
  expect((await names('query=where is my parcel'))[0]).toBe('echo');
  expect((await s.request('GET', '/v1/tools?format=other')).body.error.code).toBe('INVALID_PARAMS');
});

test('each format gets its own messages, in order, with exact integers', async () => {
  const text = `{"id":"${BIG}","count":${BIG}}`;
  const sloppy = `{id: ${BIG}, count: '${BIG}',}`;
  const input = { id: BIG, count: BIG };
  const failed = expect.stringContaining('"action":"try_another_way"');
  const messages = async (format: string, calls: unknown[]) => (await postCalls(format, calls)).body.messages;
  expect(
    await messages('openai', [
      { id: 'a', type: 'function', function: { name: 'echo', arguments: sloppy } },
      { id: 'b', type: 'function', function: { name: 'fails', arguments: '' } },
    ]),
  ).toEqual([
    { role: 'tool', tool_call_id: 'a', content: text },
    { role: 'tool', tool_call_id: 'b', content: failed },
  ]);
  expect(
    await messages('openai-responses', [
      { type: 'reasoning' },
      { type: 'function_call', id: 'fc', call_id: 'a', name: 'echo', arguments: sloppy },
    ]),
  ).toEqual([{ type: 'function_call_output', call_id: 'a', output: text }]);
  const uses = [
    { type: 'tool_use', id: 'a', name: 'echo', input },
    { type: 'tool_use', id: 'b', name: 'fails', input: {} },
  ];
  const results = [
    { type: 'tool_result', tool_use_id: 'a', content: text },
    { type: 'tool_result', tool_use_id: 'b', content: failed, is_error: true },
  ];
  expect(await messages('anthropic', [{ type: 'text', text: 'Checking.' }, ...uses])).toEqual([
    { role: 'user', content: results },
  ]);
  expect(
    await messages('gemini', [{ text: 'Checking.' }, { functionCall: { name: 'echo', args: input } }]),
  ).toEqual([
    { role: 'user', parts: [{ functionResponse: { name: 'echo', response: { output: parseJson(text) } } }] },
  ]);
});

test('the calls of one request run concurrently', async () => {
  const { body } = await postCalls(
    'gemini',
    [1, 2].map((n) => ({ id: `c${n}`, name: '_3d', args: { n } })),
  );
  expect(body.messages[0].parts.map(({ functionResponse }: any) => functionResponse)).toEqual(
    [1, 2].map((n) => ({ id: `c${n}`, name: '_3d', response: { output: { n } } })),
  );
});

test('an invalid call returns a message, and an invalid request returns an HTTP error', async () => {
  expect((await call('echo', '{"id": "a", "count": 10')).error).toMatchObject({
    code: 'INVALID_PARAMS',
    action: 'fix_and_retry',
  });
  expect((await call('hidden')).error.code).toBe('SKILL_NOT_FOUND');
  expect(
    (await postCalls('anthropic', [{ id: 'a', type: 'function', function: { name: 'echo' } }])).status,
  ).toBe(400);
  expect((await postCalls('gemini', Array(129).fill({ name: 'echo' }))).status).toBe(413);
});

test('context comes from the body and the header', async () => {
  const header = { 'x-skill-context': '{"user": "gateway"}' };
  const { body } = await postCalls(
    'gemini',
    [{ name: 'echo', args: { id: 'a' } }],
    { context: { user: 'body', shop: 1 } },
    header,
  );
  expect(body.messages[0].parts[0].functionResponse.response.output).toEqual({
    id: 'a',
    user: 'gateway',
    shop: 1,
  });
});

test('the meta-tools find, describe and invoke', async () => {
  expect(await names('meta=true')).toEqual([
    'list_skills',
    'search_skills',
    'describe_skill',
    'invoke_skill',
  ]);
  expect(
    (await s.request('GET', '/v1/tools?meta=true&strict=true')).body.tools.map(
      (tool: any) => tool.function.strict,
    ),
  ).not.toContain(false);
  expect((await call('list_skills', { tag: 'orders', cursor: null })).skills).toMatchObject([{ id: 'echo' }]);
  expect((await call('search_skills', { query: 'parcel' })).matches[0]).toMatchObject({
    id: 'echo',
    summary: 'The echo skill.',
  });
  expect((await call('describe_skill', { skill: 'echo' })).input_schema.required).toEqual(['id']);
  for (const text of [
    '{"skill": "echo", "input": {"id": 1.10}}',
    `{skill: echo, input: "{id: 1.10}", files: None}`,
  ])
    expect(await call('invoke_skill', text)).toEqual({ id: '1.10' });
  for (const text of [
    '{"skill": "echo", "input": {"id": "a"}',
    '{"skill": "echo", "id": "a"}',
    '{"skill": "invoke_skill"}',
  ])
    expect((await call('invoke_skill', text)).error.code).toBe('INVALID_PARAMS');
});

test('the model reads the summary, or a trimmed result whose remainder it can fetch', async () => {
  expect(await callForText('summed')).toBe('short');
  const { trimmed, note, id, result } = await call('rows');
  expect([trimmed, result.rows.at(-1)]).toEqual([true, '… 2900 more items']);
  const whole = (await s.request('GET', /GET (\S+)/.exec(note)![1]!)).body.data.rows;
  const paged = [];
  for (let offset = 0; offset !== null;) {
    const page = await call('invoke_skill', { skill: 'get_result', input: { id, path: '/rows', offset } });
    paged.push(...page.result);
    offset = page.next_offset;
  }
  expect([whole.length, paged]).toEqual([3000, whole]);
  expect((await call('private')).note).toContain('not stored');
});

test('a model without get_result is told what to do, and never to repeat an effect', async () => {
  expect((await call('rows')).note).toContain('If you have neither tool, call again and ask for less');
  expect((await call('sender')).note).toContain('If you have neither tool, do not repeat the call');
});

test('a job returns its id, and get_result returns its result', async () => {
  const { id, note } = await call('job', { n: 21 });
  expect(note).toContain('get_result');
  await expect.poll(() => call('get_result', { id })).toEqual({ twice: 42 });
  expect((await call('get_result', { id: 'req_none' })).error.code).toBe('NOT_FOUND');
});

test("a skill's long file is trimmed", async () => {
  const rows = 'a,b\n'.repeat(50_000);
  await s.write({
    'table/SKILL.md': '---\nname: table\ndescription: Has data.\n---\n',
    'table/all rows.csv': rows,
  });
  const { trimmed, note, result } = await call('table', { read: 'all rows.csv' });
  expect([trimmed, result.length < 8000, result.slice(0, 4)]).toEqual([true, true, 'a,b\n']);
  expect(await (await fetch(s.url + /GET (\S+)/.exec(note)![1]!)).text()).toBe(rows);
});

test('files carry from one script call to the next', async () => {
  expect((await call('notes')).instructions).toContain('shout.py');
  expect(await callForText('notes', { read: 'references/style.md' })).toBe('Be brief.');
  expect((await call('notes', { read: 'config.json' })).error.code).toBe('NOT_FOUND');
  const script = 'scripts/shout.py';
  const first = await call('notes', { script, args: ['a', 'b'], files: [{ path: 'a', text: 'hi' }] });
  const second = await call('invoke_skill', {
    skill: 'notes',
    input: { script, args: ['b', 'c'] },
    files_from: first.call_id,
  });
  const third = await call('notes', {
    script,
    args: ['c', 'd'],
    files_from: second.call_id,
    files: { e: 'more' },
  });
  expect(third).toMatchObject({ exit_code: 0, files: [{ path: 'd' }] });
  expect((await call('get_result', { id: third.call_id, file: 'd' })).result).toBe('HI!!!');
});

test('the prompt has the index and every error code', async () => {
  const { body } = await s.request('GET', '/v1/prompt');
  for (const words of ['- echo: The echo skill.', ...Object.keys(ERRORS)]) expect(body).toContain(words);
});

test("over a provider's limit the meta-tools are listed, and they do not shadow a skill", async () => {
  const ids = ['list_skills', ...Array.from({ length: 128 }, (_, n) => `more_${n}`)];
  await s.write(Object.assign({}, ...ids.map((id) => codeSkill(id, 'export const run = () => "mine";'))));
  expect(await names()).toEqual(['list_skills_', 'search_skills', 'describe_skill', 'invoke_skill']);
  expect(await callForText('list_skills')).toBe('mine');
  expect((await call('list_skills_')).next_cursor).toEqual(expect.any(String));
});

test('a request repeated with the same Idempotency-Key runs no call twice', async () => {
  const calls = [
    { name: 'dice', args: {} },
    { name: 'dice', args: {} },
    { name: 'dice', args: { times: 2000 } },
    { name: 'invoke_skill', args: { skill: 'dice', input: {} } },
  ];
  const roll = async (key: string) =>
    (await postCalls('gemini', calls, {}, { 'idempotency-key': key })).body.messages[0].parts.map(
      (part: any) => part.functionResponse.response.output,
    );
  const first = await roll('first');
  expect(new Set(first).size).toBe(calls.length);
  expect(first[2].note).toContain('Read the rest');
  expect(await roll('first')).toEqual(first);
  expect((await roll('another'))[0]).not.toBe(first[0]);
});
