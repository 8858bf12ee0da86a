import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { LOCAL_CALLER } from '../../src/core/call.ts';
import { JOB_LIMITS } from '../../src/jobs/limits.ts';
import type { Backend } from '../db/backend.ts';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { ASYNC, follow, Gates, jobOf, resultOf, submit } from './gated.ts';

const gates = new Gates();
const skills = {
  ...gates.skill('gated'),
  ...gates.skill('serial', 'allow_parallel: false'),
  ...gates.skill('edited', 'allow_parallel: false'),
  ...gates.skill('brief', 'timeout: 2s'),
  ...codeSkill(
    'echo',
    'export const run = (input, ctx) => ({ ...input, context: ctx.context });',
    'mode: async\ninput_schema: {type: object, properties: {n: {type: integer}}, required: [n]}',
  ),
  'flow/skill.yaml':
    'id: flow\ndescription: One step.\nsteps: [{skill: gated, inputs: {gate: "{{request.gate}}"}}]',
  ...codeSkill('plain', 'export const run = () => "plain";'),
  ...codeSkill('throws', 'export function run() { throw new Error("no stock"); }'),
  ...codeSkill(
    'chatty',
    'export function run(_, ctx) { for (let n = 0; n < 1100; n++) ctx.progress(n / 1100, "n" + n); }',
  ),
};

/** Job behaviour in one process, on both databases. */
export function jobsSuite(backend: Backend): void {
  let s: TestService;
  beforeAll(async () => {
    s = await startService({
      skills,
      settings: { databaseUrl: await backend(), jobConcurrency: 2, jobBacklog: 4 },
    });
  });
  afterAll(() => s.close());
  const post = (ref: string, body: object, headers?: Record<string, string>) =>
    s.request('POST', `/v1/skills/${ref}/invoke`, body, headers);
  const cancel = async (id: string) => (await s.request('DELETE', `/v1/invocations/${id}`)).body;

  describe('a job', () => {
    test('is accepted with a Location, and gets its repaired input, exact integers and context', async () => {
      const accepted = await post('echo', { input: "{'n': 2026010100000000001}", context: { user: 'ann' } });
      const { id } = accepted.body;
      expect(accepted).toMatchObject({ status: 202, body: { skill: 'echo', status: 'queued' } });
      expect(accepted.headers.get('location')).toBe(`/v1/invocations/${id}`);
      expect(await resultOf(s, id)).toMatchObject({
        id,
        status: 'succeeded',
        success: true,
        data: { n: 2026010100000000001n, context: { user: 'ann' } },
        repairs: [expect.anything()],
      });
    });

    test('with invalid input is rejected, and no job is stored', async () => {
      const { status, body } = await post('echo', { input: { n: 'many' } });
      expect([status, body.error.code]).toEqual([400, 'INVALID_PARAMS']);
      // A GET would find the rejected call in the journal.
      expect((await s.request('DELETE', `/v1/invocations/${body.id}`)).status).toBe(404);
    });

    test('that throws has failed, with the usual error', async () => {
      expect(await resultOf(s, await submit(s, 'throws', {}))).toMatchObject({
        status: 'failed',
        error: { code: 'EXEC_FAILED', message: expect.stringContaining('no stock') },
      });
    });

    test('shows its progress, and a long poll ends on timeout or when the job finishes', async () => {
      const gate = gates.gate('x');
      const id = await submit(s, 'gated', gate.input);
      await expect
        .poll(() => jobOf(s, id, 0.05))
        .toMatchObject({ status: 'running', progress: { fraction: 0.5, message: 'waiting x' } });
      const waiting = resultOf(s, id);
      gate.open();
      expect((await waiting).status).toBe('succeeded');
      expect((await s.request('GET', `/v1/invocations/${id}?wait=soon`)).body.error.code).toBe(
        'INVALID_PARAMS',
      );
    });

    test('streams live, again from the start once finished, and from Last-Event-ID', async () => {
      const gate = gates.gate('x');
      const id = await submit(s, 'gated', gate.input);
      const live = await follow(s, id);
      expect(live.headers.get('content-type')).toContain('text/event-stream');
      expect(live.headers.get('x-accel-buffering')).toBe('no');
      await expect.poll(() => live.events.filter((event) => event.id).length).toBe(2);
      gate.open();
      const events = (await live.ended).filter(({ event }) => event !== 'status');
      expect(events.map(({ event, data }) => `${event} ${data.message ?? data.status}`).sort()).toEqual([
        'log began x',
        'progress through',
        'progress waiting x',
        'result succeeded',
      ]);
      expect(await (await follow(s, id)).ended).toEqual(events);
      expect(await (await follow(s, id, { 'last-event-id': events[1]!.id! })).ended).toEqual(events.slice(2));
    });

    test('stores a bounded number of events', async () => {
      const events = await (await follow(s, await submit(s, 'chatty', {}))).ended;
      expect(events.filter(({ event }) => event === 'progress').length).toBeLessThan(1050);
      expect(events.at(-1)?.data.status).toBe('succeeded');
    });

    test('can be cancelled while it waits or runs, but not once it has finished', async () => {
      const [running, waiting] = [gates.gate(), gates.gate()];
      const first = await submit(s, 'serial', running.input);
      await running.reached();
      const second = await submit(s, 'serial', waiting.input);
      expect(await cancel(second)).toMatchObject({ status: 'cancelled', error: { code: 'CANCELLED' } });
      await cancel(first);
      expect(await resultOf(s, first)).toMatchObject({ status: 'cancelled', error: { code: 'CANCELLED' } });

      const third = await submit(s, 'serial', gates.gate().open().input);
      const finished = await resultOf(s, third);
      expect(await cancel(third)).toEqual({ ...finished, status: 'succeeded' });
      expect(waiting.starts()).toBe(0);
    });

    test("that is a workflow streams its steps' logs, and a cancellation stops the step", async () => {
      const id = await submit(s, 'flow', gates.gate().input);
      const stream = await follow(s, id);
      await expect.poll(() => stream.events.map(({ event }) => event)).toContain('log');
      await cancel(id);
      expect((await stream.ended).at(-1)?.data).toMatchObject({
        status: 'cancelled',
        steps: [{ outcome: 'cancelled' }],
      });
    });

    test('has a bounded number of event streams', async () => {
      const id = await submit(s, 'gated', gates.gate().input);
      const streams: AsyncIterator<unknown>[] = [];
      await Promise.all(
        Array.from({ length: JOB_LIMITS.eventStreams }, async () => {
          const stream = (await s.service.jobs.follow(id, LOCAL_CALLER))[Symbol.asyncIterator]();
          streams.push(stream);
          await stream.next();
        }),
      );
      expect((await s.request('GET', `/v1/invocations/${id}/events`)).status).toBe(429);
      for (const stream of streams) await stream.return?.();
      await cancel(id);
      expect((await (await follow(s, id)).ended).at(-1)?.data.status).toBe('cancelled');
    });

    test('runs the version that it was accepted for', async () => {
      const gate = gates.gate();
      await submit(s, 'edited', gate.input);
      await gate.reached();
      const queued = await submit(s, 'edited', gate.input);
      await s.write(gates.skill('edited', 'allow_parallel: false', 'second'));
      gate.open();
      expect((await resultOf(s, queued)).data.says).toBe('first');
      expect((await s.invoke('edited', gate.input)).data.says).toBe('second');
    });

    test('gets its full timeout, however long it waited', async () => {
      const never = gates.gate();
      const blockers = [await submit(s, 'brief', never.input), await submit(s, 'brief', never.input)];
      const late = await submit(s, 'brief', gates.gate().open().input);
      for (const id of blockers) expect((await resultOf(s, id)).error.code).toBe('TIMEOUT');
      expect((await resultOf(s, late)).status).toBe('succeeded');
    });

    test('gets 429 when the backlog is full, while synchronous calls and other callers still work', async () => {
      const gate = gates.gate();
      const ids = [await submit(s, 'gated', gate.input), await submit(s, 'gated', gate.input)];
      await gate.reached(2);
      for (let count = 0; count < 4; count++) ids.push(await submit(s, 'gated', gate.input));
      const refused = await post('gated', { input: gate.input }, ASYNC);
      expect([refused.status, refused.headers.get('retry-after')]).toEqual([429, '1']);
      expect((await s.invoke('gated', gates.gate().open().input)).success).toBe(true);
      const theirs = await submit(s, 'gated', gate.input, { authorization: `Bearer ${s.adminKey}` });
      expect(gate.starts()).toBe(2);
      gate.open();
      expect((await s.admin('GET', `/v1/invocations/${theirs}?wait=50`)).body.status).toBe('succeeded');
      for (const id of ids) expect((await resultOf(s, id)).status).toBe('succeeded');
      expect((await resultOf(s, await submit(s, 'plain', {}))).data).toBe('plain');
    });

    test('is visible only to its owner and the admin', async () => {
      const admin = { authorization: `Bearer ${s.adminKey}` };
      const theirs = await submit(s, 'plain', {}, admin);
      for (const [method, suffix] of [
        ['GET', ''],
        ['GET', '?wait=50'],
        ['GET', '/events'],
        ['DELETE', ''],
      ] as const)
        expect((await s.request(method, `/v1/invocations/${theirs}${suffix}`)).status).toBe(404);
      expect((await s.admin('GET', `/v1/invocations/${await submit(s, 'plain', {})}`)).status).toBe(200);
    });

    test('is counted in the metrics', async () => {
      const succeeded = async () =>
        Number(
          /^skillhost_jobs_total{status="succeeded"} (\d+)/m.exec(
            (await s.admin('GET', '/metrics')).body,
          )?.[1],
        );
      const before = await succeeded();
      await submit(s, 'plain', {});
      await expect.poll(succeeded).toBeGreaterThan(before);
    });
  });
}
