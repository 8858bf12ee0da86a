import { afterAll, expect, test, vi } from 'vitest';
import { Call, LOCAL_CALLER } from '../../src/core/call.ts';
import { deserializeCall, serializeCall, type PreparedCall } from '../../src/invoke/prepared-call.ts';
import { codeSkill } from '../support/files.ts';
import { startService } from '../support/service.ts';

const schema = 'input_schema: {type: object, properties: {n: {type: integer}, level: {default: 3}}}';
const s = await startService({ skills: codeSkill('echo', 'export const run = (input) => input;', schema) });
afterAll(() => s.close());

const newRequest = () => ({
  call: new Call({ caller: LOCAL_CALLER, context: { user: 'ann' }, sessionId: 'session' }),
  target: 'echo',
  arguments: { source: 'text', text: "{'n': 2026010100000000001}" } as const,
  files: [{ path: 'in/a.txt', content: Buffer.from('abc') }],
});
const prepare = () => s.service.pipeline.prepare(newRequest()) as PreparedCall;
const load = (text: string, prepared: PreparedCall) =>
  deserializeCall(text, prepared, async () => [...prepared.files]);

test('a prepared call survives serialization, with its repairs, defaults and exact integers', async () => {
  const prepared = prepare();
  expect(prepared).toMatchObject({ input: { n: 2026010100000000001n, level: 3 }, repairs: [{ path: '' }] });
  expect(await load(serializeCall(prepared), prepared)).toEqual(prepared);
});

test('loading a stored call does not parse its original arguments', async () => {
  const prepared = prepare();
  const text = serializeCall({ ...prepared, arguments: { source: 'text', text: 'not JSON' } });
  expect((await load(text, prepared)).input).toEqual(prepared.input);
});

test('a call stored in data format 1, with only its original arguments, loads to the same input', async () => {
  const prepared = prepare();
  const formatOne = { ...JSON.parse(serializeCall(prepared)), validated: undefined };
  expect(await load(JSON.stringify(formatOne), prepared)).toEqual(prepared);
});

test('only an asynchronous call is handed to the job service, already validated', async () => {
  const durable = { accept: vi.fn(async (prepared: PreparedCall) => prepared.input), submitOnce: vi.fn() };
  const { pipeline } = s.service;
  const input = { n: 2026010100000000001n, level: 3 };
  expect(await pipeline.submit(newRequest(), durable)).toMatchObject({ success: true, data: input });
  expect(durable.accept).not.toHaveBeenCalled();
  expect(await pipeline.submit(newRequest(), durable, { respondAsync: true })).toEqual(input);
  expect(durable.submitOnce).not.toHaveBeenCalled();
});
