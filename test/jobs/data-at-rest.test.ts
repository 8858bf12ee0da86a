import { expect, onTestFinished, test } from 'vitest';
import type { JobTables } from '../../src/jobs/tables.ts';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { resultOf } from './gated.ts';

const SCHEMA = 'input_schema: {properties: {phrase: {type: string, format: password}}}';
const RETURNS_KEY = 'export const run = (_, ctx) => ctx.idempotencyKey;';
const skills = {
  ...codeSkill('gated', RETURNS_KEY, `${SCHEMA}\napproval: required`),
  ...codeSkill('plain', RETURNS_KEY, SCHEMA),
  ...codeSkill('unrecorded', RETURNS_KEY, 'record: false'),
  ...codeSkill('repeats', `export const run = ({ phrase }) => [phrase, 'x'.repeat(100_000)];`, SCHEMA),
};
const KEYED = { 'idempotency-key': 'one' };

async function start(key: string, { folder = undefined as string | undefined, previous = '' } = {}) {
  const env = { SKILLHOST_ENCRYPTION_KEY: key, SKILLHOST_ENCRYPTION_KEY_PREVIOUS: previous };
  const s = await startService({ skills, env, folder });
  onTestFinished(() => s.close());
  return s;
}

const send = async (s: TestService, skill: string, body: object, headers?: Record<string, string>) =>
  (await s.request('POST', `/v1/skills/${skill}/invoke`, body, headers)).body;

const rowsOf = (s: TestService, table: 'jobs' | 'approvals') =>
  s.service.store.tables<JobTables>().selectFrom(table).selectAll().execute();

test('the hashes of a call with credentials cannot be computed without the key', async () => {
  const [first, second] = await Promise.all(
    ['first key', 'second key'].map(async (key) => {
      const s = await start(key);
      await send(s, 'gated', { secrets: { pin: '1234' } });
      await send(s, 'gated', { input: { phrase: '1234' } }, KEYED);
      await send(s, 'plain', { context: { token: '1234' } }, { 'idempotency-key': 'two' });
      await send(s, 'unrecorded', { input: { id: '1234' } }, { 'idempotency-key': 'three' });
      const rows: any[] = [...(await rowsOf(s, 'jobs')), ...(await rowsOf(s, 'approvals'))];
      return rows.flatMap((row) => [row.call_hash, row.fingerprint]).filter(Boolean);
    }),
  );
  expect(first).toHaveLength(7);
  expect(first!.filter((hash) => second!.includes(hash))).toEqual([]);
});

test('repeats and approvals still match after the key is replaced, and nothing runs twice without it', async () => {
  const body = { input: { phrase: '1234' } };
  const before = await start('old key');
  const [waiting, finished] = [await send(before, 'gated', body), await send(before, 'plain', body, KEYED)];
  await before.close();

  const after = await start('new key', { folder: before.folder, previous: 'old key' });
  expect(await send(after, 'plain', body, KEYED)).toEqual(finished);
  expect((await send(after, 'plain', { input: { phrase: '4321' } }, KEYED)).error.code).toBe('CONFLICT');
  expect((await send(after, 'gated', body)).id).toBe(waiting.id);
  await after.admin('POST', `/v1/approvals/${waiting.approval.id}`, { decision: 'approve' });
  expect((await resultOf(after, waiting.id)).success).toBe(true);
  await after.close();

  const without = await start('new key', { folder: before.folder });
  expect((await send(without, 'plain', body, KEYED)).error.code).toBe('UNAVAILABLE');
});

test("a handler's idempotency key does not depend on the encryption key", async () => {
  const body = { input: { phrase: '1234' } };
  const [first, second] = await Promise.all([start('first key'), start('second key')]);
  const { id } = await send(second, 'plain', body, { ...KEYED, prefer: 'respond-async' });
  expect((await send(first, 'plain', body, KEYED)).data).toBe((await resultOf(second, id)).data);
});

test.each(['{"phrase": "open sesame"}', '{"phrase": 20260101}'])(
  'a trimmed result that repeats the password of %s is stored encrypted',
  async (text) => {
    const s = await start('a key');
    const call = { id: 'c1', type: 'function', function: { name: 'repeats', arguments: text } };
    await s.request('POST', '/v1/tool-calls', { calls: [call] });
    const password = String(Object.values(JSON.parse(text))[0]);
    const rows = await rowsOf(s, 'jobs');
    expect(JSON.stringify(rows).includes(password)).toBe(false);
    expect((await resultOf(s, rows[0]!.id)).data[0]).toBe(password);
  },
);
