import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { JobEncryption } from '../../src/jobs/encryption.ts';
import type { Backend } from '../db/backend.ts';
import { codeSkill, tempFolder } from '../support/files.ts';
import { bearer, startService, type TestService } from '../support/service.ts';
import { ASYNC, follow, Gates, jobOf, resultOf, submit } from './gated.ts';

const gates = new Gates();
const skills = {
  ...gates.skill('gated'),
  ...gates.skill('serial', 'allow_parallel: false'),
  ...gates.skill('private', 'record: false'),
  ...codeSkill(
    'dice',
    'export const run = () => Math.random();',
    'input_schema: {type: object, properties: {a: {type: integer}, b: {}}}',
  ),
  ...codeSkill(
    'signs',
    'export const run = (_, ctx) => ctx.secrets.crm_token.toUpperCase();',
    'permissions: {secrets: [crm_token]}',
  ),
  ...codeSkill('throws', 'export function run() { throw new Error("roll " + Math.random()); }'),
};

/** Two services that share a database: replicas on PostgreSQL, or processes on one data folder. */
export function sharedStoreSuite(backend: Backend): void {
  let api: TestService;
  let other: TestService;
  beforeAll(async () => {
    const databaseUrl = await backend();
    const settings = databaseUrl ? { databaseUrl } : { data: tempFolder() };
    api = await startService({ skills, settings: { ...settings, role: 'api' } });
    other = await startService({ skills, settings });
  });
  afterAll(() => Promise.all([api.close(), other.close()]));
  const newKey = () => ({ 'idempotency-key': randomUUID() });

  describe('an Idempotency-Key', () => {
    test('runs simultaneous calls once, and gives each the first result', async () => {
      const [gate, key] = [gates.gate(), newKey()];
      const calls = [api, other, api, other, api, other].map((s) => s.invoke('gated', gate.input, key));
      await gate.reached();
      gate.open();
      const [first, ...repeats] = await Promise.all([
        ...calls,
        calls[0]!.then(() => api.invoke('gated', gate.input, key)),
      ]);
      expect(first.success).toBe(true);
      for (const repeat of repeats) expect(repeat).toEqual(first);
      expect(gate.starts()).toBe(1);
    });

    test('makes one job of simultaneous submissions', async () => {
      const [gate, key] = [gates.gate().open(), newKey()];
      const ids = await Promise.all([api, other, api, other].map((s) => submit(s, 'gated', gate.input, key)));
      expect(new Set(ids).size).toBe(1);
      expect(await api.invoke('gated', gate.input, key)).toMatchObject({ id: ids[0], success: true });
      expect(await api.invoke('gated', gate.input, { ...key, ...ASYNC })).toMatchObject({
        status: 'succeeded',
      });
      expect(gate.starts()).toBe(1);
    });

    test('with another input, skill, context or file is CONFLICT; with other spacing and order it is not', async () => {
      const key = newKey();
      const post = (ref: string, body: object) => api.request('POST', `/v1/skills/${ref}/invoke`, body, key);
      const input = { a: 1, b: 2026010100000000001n };
      const first = await post('dice', { input });
      expect((await post('dice', { input: '{ "b": 2026010100000000001, "a": 1 }' })).body).toEqual(
        first.body,
      );
      for (const answer of [
        await post('dice', { input: { a: 1, b: 2026010100000000002n } }),
        await post('throws', { input }),
        await post('dice', { input, context: { user: 'bob' } }),
        await post('dice', { input, files: { a: '' } }),
      ])
        expect([answer.status, answer.body.error.code]).toEqual([409, 'CONFLICT']);
    });

    test('belongs to one caller', async () => {
      const key = newKey();
      const mine = await api.invoke('dice', {}, key);
      expect((await api.invoke('dice', {}, { ...key, ...bearer(api.adminKey) })).data).not.toBe(mine.data);
    });

    test('returns the same failure again, but is not consumed by a rejected request', async () => {
      const [failing, refused] = [newKey(), newKey()];
      expect(await api.invoke('throws', {}, failing)).toEqual(await other.invoke('throws', {}, failing));
      expect((await api.invoke('dice', { a: 'many' }, refused)).error.code).toBe('INVALID_PARAMS');
      const lost = await api.request('POST', '/v1/skills/dice/invoke', { files_from: 'req_none' }, refused);
      expect(lost.status).toBe(404);
      expect((await api.invoke('dice', { a: 1 }, refused)).success).toBe(true);
    });

    test('returns the result to a client that disconnected before it learned the id', async () => {
      const [gate, key, leave] = [gates.gate(), newKey(), new AbortController()];
      const headers = { ...key, 'content-type': 'application/json' };
      const body = JSON.stringify({ input: gate.input });
      const left = fetch(`${api.url}/v1/skills/gated/invoke`, {
        method: 'POST',
        headers,
        body,
        signal: leave.signal,
      });
      await gate.reached();
      leave.abort();
      await expect(left).rejects.toThrow();
      gate.open();
      expect((await other.invoke('gated', gate.input, key)).success).toBe(true);
      expect(gate.starts()).toBe(1);
    });

    test('that is too long is rejected', async () => {
      expect((await api.invoke('dice', {}, { 'idempotency-key': 'k'.repeat(256) })).error.code).toBe(
        'INVALID_PARAMS',
      );
    });
  });

  describe('between processes', () => {
    test('a job that the api role accepts runs elsewhere, and is followed and cancelled from there', async () => {
      const id = await submit(api, 'gated', gates.gate().input);
      const stream = await follow(api, id);
      await expect.poll(() => stream.events.map(({ event }) => event)).toContain('progress');
      await api.request('DELETE', `/v1/invocations/${id}`);
      expect((await stream.ended).at(-1)?.data.status).toBe('cancelled');
      expect(await other.logged((line) => line.id === id && line.code === 'CANCELLED')).toBeDefined();
      expect(api.logs.filter((line) => line.id === id)).toEqual([]);
    });

    test('allow_parallel: false is enforced, and a job that waits for the lock stays queued', async () => {
      const [first, second] = [gates.gate(), gates.gate().open()];
      const holder = api.invoke('serial', first.input);
      await first.reached();
      const waiter = other.invoke('serial', second.input);
      const id = await submit(other, 'serial', second.input);
      const locks = api.service.store.tables<any>().selectFrom('skill_locks').select('wanted');
      await expect.poll(() => locks.execute()).toEqual([{ wanted: 1 }]);
      expect([(await jobOf(api, id)).status, second.starts()]).toEqual(['queued', 0]);
      first.open();
      for (const result of await Promise.all([holder, waiter, resultOf(api, id)]))
        expect(result.success).toBe(true);
    });

    test('secrets reach the process that runs the job, are never stored in clear, and are erased', async () => {
      const db = api.service.store.tables<any>();
      const gate = gates.gate();
      const body = { input: gate.input, secrets: { crm_token: 'customer-token' } };
      const post = async (ref: string) =>
        (await api.request('POST', `/v1/skills/${ref}/invoke`, body, ASYNC)).body.id;
      expect((await resultOf(api, await post('signs'))).data).toBe('CUSTOMER-TOKEN');

      const id = await post('gated');
      const stored = () =>
        db.selectFrom('jobs').select('request').where('id', '=', id).executeTakeFirstOrThrow();
      const { request } = await stored();
      expect(request + Buffer.from(request.split(':')[1], 'base64')).not.toContain('customer-token');
      const withOtherKey = new JobEncryption({
        env: { SKILLHOST_ENCRYPTION_KEY: 'other' },
        dataDir: tempFolder(),
      });
      expect(() => withOtherKey.decrypt(id, request)).toThrow('SKILLHOST_ENCRYPTION_KEY');
      gate.open();
      await resultOf(api, id);
      expect(await stored()).toEqual({ request: null });
    });

    test('a credential argument is never stored in clear, but the caller gets its whole result', async () => {
      const db = api.service.store.tables<any>();
      const stored = async () =>
        JSON.stringify(
          await Promise.all(
            ['jobs', 'job_events'].map((table) => db.selectFrom(table).selectAll().execute()),
          ),
        );
      const gate = gates.gate('correct-horse');
      const input = { ...gate.input, password: 'correct-horse' };
      const id = await submit(api, 'gated', input);
      expect(await stored()).not.toContain('correct-horse');
      gate.open();
      expect((await resultOf(api, id)).data.note).toBe('correct-horse');
      const key = newKey();
      for (const s of [api, other])
        expect((await s.invoke('gated', input, key)).data.note).toBe('correct-horse');
      expect(await stored()).not.toContain('correct-horse');
    });

    test('record: false runs where it was accepted, and none of its input or messages are stored', async () => {
      const [gate, key] = [gates.gate('my-diagnosis').open(), newKey()];
      const id = await submit(api, 'private', gate.input);
      expect((await resultOf(api, id)).data.note).toBe('my-diagnosis');
      expect(await api.invoke('private', gate.input, key)).toEqual(
        await api.invoke('private', gate.input, key),
      );
      expect(await jobOf(other, id)).toMatchObject({ status: 'succeeded', error: { code: 'UNAVAILABLE' } });
      expect(gate.starts()).toBe(2);
      const db = api.service.store.tables<any>();
      const stored = await Promise.all(
        ['jobs', 'job_events'].map((table) => db.selectFrom(table).selectAll().execute()),
      );
      expect(JSON.stringify([stored, api.logs])).toContain(id);
      expect(JSON.stringify([stored, api.logs])).not.toContain('my-diagnosis');
    });
  });
}
