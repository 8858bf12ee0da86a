import { createHmac, randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import type { Backend } from '../db/backend.ts';
import { runCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { bearer, startService, type TestService } from '../support/service.ts';
import { ASYNC, Gates, jobOf, resultOf, submit } from './gated.ts';
import { EACH_ITEM, startUpstream, workflow } from './upstream.ts';

const SECRET = Buffer.from('a webhook secret');
const POLICY = `approvals:
  - {match: 'wire_*'}
  - {agents: intern, has_effects: true}`;

/** Approvals and queue control, with two replicas on one database. */
export function approvalsSuite(backend: Backend): void {
  let s: TestService, other: TestService, upstream: Awaited<ReturnType<typeof startUpstream>>;
  let approver: Record<string, string>;
  const events: { headers: any; body: string }[] = [];
  // It refuses the first delivery of each event.
  const receiver = createServer(async (request, response) => {
    const isRetry = events.some(({ headers }) => headers['webhook-id'] === request.headers['webhook-id']);
    events.push({ headers: request.headers, body: await text(request) });
    response.writeHead(isRetry ? 204 : 500).end();
  });

  beforeAll(async () => {
    upstream = await startUpstream();
    const skills = {
      ...upstream.skill('note'),
      ...upstream.skill('ship'),
      ...upstream.skill('wire_money'),
      ...upstream.skill('pay', 'approval: required'),
      ...upstream.skill('refund', 'approval: {when: {value: "{{request.amount}}", greater_than: 100}}'),
      ...upstream.skill('hasty', 'approval: {expires: 50ms}'),
      ...upstream.skill('private', 'approval: required\nrecord: false'),
      ...codeSkill('fails', 'export function run() { throw new Error("no"); }'),
      ...codeSkill('reads', 'export const run = () => 1;'),
      ...codeSkill(
        'wraps',
        'export const run = (input, ctx) => ctx.invoke("pay", input);',
        'permissions: {skills: [pay]}',
      ),
      ...workflow('flow', ['note', { skill: 'refund', fallback: 'ship' }, { skill: 'ship', id: 'last' }]),
      ...workflow('outer', [{ parallel: ['flow', 'note'] }]),
      ...workflow('each', [{ skill: 'pay', ...EACH_ITEM }]),
      ...workflow('detour', [{ skill: 'fails', fallback: 'pay' }]),
    };
    const policy = join(writeFiles(tempFolder(), { 'policy.yaml': POLICY }), 'policy.yaml');
    const settings = { databaseUrl: await backend(), policy };
    const env = {
      SKILLHOST_WEBHOOK_URL: `http://127.0.0.1:${await listenOnLoopback(receiver)}/hook`,
      SKILLHOST_WEBHOOK_SECRET: `whsec_${SECRET.toString('base64')}`,
    };
    s = await startService({ skills, settings, env });
    approver = bearer((await s.admin('POST', '/v1/keys', { name: 'ann', role: 'approver' })).body.key);
    other = await startService({ folder: s.folder, settings, env });
  });
  afterAll(async () => {
    await Promise.all([s.close(), other.close()]);
    upstream.close();
    receiver.close().closeAllConnections();
  });

  const decide = (id: string, decision: string, comment?: string, at = s) =>
    at.request('POST', `/v1/approvals/${id}`, { decision, comment }, approver);
  const approve = (job: any) => decide(job.approval.id, 'approve').then(() => resultOf(s, job.id));
  const pending = async (id: string) => (await s.admin('GET', `/v1/approvals?call_id=${id}`)).body.approvals;
  const outcomes = (job: any) => job.steps.map(({ id, outcome }: any) => `${id} ${outcome}`);

  describe('a call that needs approval', () => {
    test('waits, shows what will run without its credentials, and runs once when two people approve', async () => {
      const order = randomUUID();
      const body = {
        input: { order, password: 'open sesame' },
        context: { user: 'bo' },
        files: { 'a.txt': 'abc' },
      };
      const send = (at: TestService) => at.request('POST', '/v1/skills/pay/invoke', body);
      const [first, ...repeats] = await Promise.all([s, other, s].map(send));
      const { id, approval } = first.body;
      expect(first).toMatchObject({ status: 202, body: { status: 'waiting' } });
      expect(approval.url).toBe(`/console/#/approvals/${approval.id}`);
      for (const repeat of repeats) expect(repeat.body).toMatchObject({ id, approval });
      expect(await pending(id)).toMatchObject([
        {
          ...approval,
          skill: 'pay',
          caller: 'local',
          digest: (await s.request('GET', '/v1/skills/pay')).body.digest,
          input: { order, password: '[redacted]' },
          context: { user: 'bo' },
          files: [{ path: 'a.txt', size: 3 }],
          redacted: ['/input/password'],
        },
      ]);
      expect(upstream.calls(order)).toEqual([]);

      const answers = await Promise.all(
        [s, other].map((at) => decide(approval.id, 'approve', 'checked', at)),
      );
      expect(answers.map(({ status }) => status).sort()).toEqual([200, 409]);
      expect((await resultOf(s, id)).data).toEqual(body.input);
      expect(upstream.calls(order)).toEqual(['pay']);
      const audit = (await s.admin('GET', '/v1/audit?action=approval.approved')).body;
      expect(Object.values<any>(audit)[0]).toMatchObject([
        { who: 'key:ann', detail: { call_id: id, comment: 'checked' } },
      ]);
      expect((await send(s)).body.approval.id).not.toBe(approval.id);
    });

    test('runs the version that was shown, whatever is edited meanwhile', async () => {
      const version = (n: number) =>
        codeSkill('edited', `export const run = () => ${n};`, 'approval: required');
      await s.write(version(1));
      const job = await s.invoke('edited');
      await s.write(version(2));
      expect((await approve(job)).data).toBe(1);
    });

    test.each([
      [100, undefined],
      [101, 'waiting'],
      ['5', 'waiting'],
      [null, 'waiting'],
      [undefined, 'waiting'],
    ])('under a condition, with the amount %j, has the status %s', async (amount, status) => {
      const order = randomUUID();
      expect((await s.invoke('refund', { order, amount })).status).toBe(status);
      expect(upstream.calls(order)).toHaveLength(status ? 0 : 1);
    });

    test('cannot be approved by its own caller, or without a key', async () => {
      const { approval } = await s.invoke('pay', { order: randomUUID() }, bearer(s.adminKey));
      const path = `/v1/approvals/${approval.id}`;
      expect((await s.admin('POST', path, { decision: 'approve' })).status).toBe(403);
      expect((await s.request('POST', path, { decision: 'approve' })).status).toBe(401);
      expect((await decide(approval.id, 'approve')).body).toMatchObject({ decided_by: 'key:ann' });
    });

    test('tells a model to wait, and then why it was denied', async () => {
      async function callTool(name: string, input: object) {
        const toolCall = { id: 'c', type: 'function', function: { name, arguments: JSON.stringify(input) } };
        const { body } = await s.request('POST', '/v1/tool-calls', { calls: [toolCall] });
        return JSON.parse(body.messages[0].content);
      }
      const { id, approval, note } = await callTool('pay', { order: randomUUID() });
      expect(note).toMatch(/A person must .* Do not send it again.*get_result/);
      await decide(approval.id, 'deny', 'Wrong account.');
      expect((await callTool('get_result', { id })).error).toMatchObject({
        code: 'APPROVAL_DENIED',
        action: 'tell_user',
        message: expect.stringContaining('Wrong account.'),
      });
    });

    test('expires, or is cancelled, and then cannot be approved', async () => {
      const order = randomUUID();
      const [late, cancelled] = [await s.invoke('hasty', { order }), await s.invoke('pay', { order })];
      expect((await resultOf(s, late.id)).error).toMatchObject({
        code: 'APPROVAL_EXPIRED',
        action: 'tell_user',
      });
      expect((await s.request('DELETE', `/v1/invocations/${cancelled.id}`)).body.status).toBe('cancelled');
      expect(await pending(cancelled.id)).toEqual([]);
      for (const { approval } of [late, cancelled])
        expect((await decide(approval.id, 'approve')).status).toBe(409);
      expect(upstream.calls(order)).toEqual([]);
    });

    test('gets no way around the gate from code, a fallback, a job or an idempotency key', async () => {
      const order = randomUUID();
      const key = { 'idempotency-key': order };
      const jobs = [
        await s.invoke('wraps', { order }),
        await s.invoke('detour', { order }),
        await s.invoke('pay', { order }, ASYNC),
        await s.invoke('pay', { order }, key),
        await s.invoke('wire_money', { order }),
      ];
      expect(jobs.map(({ status }) => status)).toEqual(Array(5).fill('waiting'));
      expect((await s.invoke('pay', { order }, key)).id).toBe(jobs[3].id);
      expect((await s.invoke('private', { order })).error.code).toBe('APPROVAL_REQUIRED');
      expect(upstream.calls(order)).toEqual([]);
      for (const job of jobs) expect((await approve(job)).status).toBe('succeeded');
      expect((await s.invoke('pay', { order }, key)).status).toBe('succeeded');
      expect(upstream.calls(order)).toEqual(['pay', 'pay', 'pay', 'pay', 'wire_money']);
    });

    test('is announced by a signed webhook, which is retried', async () => {
      const job = await s.invoke('pay', { order: randomUUID() });
      await decide(job.approval.id, 'deny', 'no');
      const own = () => events.filter(({ body }) => JSON.parse(body).data.id === job.approval.id);
      await expect.poll(() => own().length, { timeout: 50_000 }).toBe(4);
      const types = own().map(({ body }) => JSON.parse(body).type);
      expect(types.sort()).toEqual([
        'approval.denied',
        'approval.denied',
        'approval.requested',
        'approval.requested',
      ]);
      for (const { headers, body } of own()) {
        const signed = `${headers['webhook-id']}.${headers['webhook-timestamp']}.${body}`;
        expect(headers['webhook-signature']).toBe(
          `v1,${createHmac('sha256', SECRET).update(signed).digest('base64')}`,
        );
      }
    });

    test('can be listed and decided from a terminal', async () => {
      const order = randomUUID();
      const job = await s.invoke('pay', { order });
      const env = { SKILLHOST_KEY: approver.authorization!.replace('Bearer ', '') };
      const cli = (...args: string[]) => runCli(['approval', ...args, '--url', s.url], { env });
      expect((await cli('list')).stdout).toContain(order);
      expect((await cli('approve', job.approval.id)).code).toBe(0);
      expect((await resultOf(s, job.id)).status).toBe('succeeded');
      expect((await cli('list', '--status', 'approved', '--job', job.id)).stdout).toMatch(
        /^apr_\w+ +pay.* approved by key:ann .*\n +job: .*\n +input: .*\n$/,
      );
    });
  });

  describe('a workflow with a gated step', () => {
    test('stays synchronous, and is not stored, if the step needs no approval', async () => {
      const result = await s.invoke('flow', { order: randomUUID(), amount: 1 });
      expect(result.success).toBe(true);
      expect((await jobOf(s, result.id)).error.code).toBe('NOT_FOUND');
    });

    test.each([{}, { 'idempotency-key': 'flow' }, ASYNC])(
      'becomes a job and repeats no step (%j)',
      async (headers) => {
        const order = randomUUID();
        const { id } = await s.invoke('outer', { order, amount: 500 }, headers);
        await expect.poll(async () => (await jobOf(s, id)).status).toBe('waiting');
        const job = await other.invoke('outer', { order, amount: 500 }, headers);
        expect(job.id).toBe(id);
        expect(outcomes(job).sort()).toEqual(['flow waiting', 'note succeeded']);
        expect(await pending(id)).toMatchObject([
          { skill: 'refund', step: 'refund', input: { amount: 500 } },
        ]);
        expect(outcomes(await approve(job))).toEqual(['flow succeeded', 'note succeeded']);
        expect(upstream.calls(order)).toEqual(['note', 'note', 'refund', 'ship']);
      },
    );

    test('fails when it is denied, lists what it did before, and runs no fallback', async () => {
      const order = randomUUID();
      const { id, approval } = await s.invoke('flow', { order, amount: 500 });
      await decide(approval.id, 'deny');
      const job = await jobOf(s, id);
      expect(job.error).toMatchObject({ code: 'APPROVAL_DENIED', step: 'refund' });
      expect(job.error.effects[0]).toEqual({ skill: 'note', outcome: 'succeeded' });
      expect([outcomes(job), upstream.calls(order)]).toEqual([['note succeeded', 'refund failed'], ['note']]);
    });

    test('asks for each item, and misses no decision that arrives while it runs', async () => {
      const order = randomUUID();
      const { id } = await s.invoke('each', { order, items: [0, 0, 1] });
      const approvals = await pending(id);
      const [last] = approvals.splice(
        approvals.findIndex(({ input }: any) => input.item === 1),
        1,
      );
      const release = upstream.hold(({ input }) => input.order === order);
      await decide(last.id, 'approve');
      await upstream.reached(order, 'pay:1');
      expect(await s.invoke('each', { order, items: [0, 0, 1] })).toMatchObject({ id, status: 'running' });
      for (const approval of approvals) await decide(approval.id, 'approve');
      expect(upstream.calls(order)).toEqual(['pay:1']);
      release();
      expect((await resultOf(s, id)).data.map(({ item }: any) => item)).toEqual([0, 0, 1]);
      expect(upstream.calls(order)).toEqual(['pay:1', 'pay:0', 'pay:0']);
    });

    test('runs an approved item while many others wait', async () => {
      const order = randomUUID();
      const { id } = await s.invoke('each', { order, items: [...Array(40).keys()] });
      const [first, ...rest] = await pending(id);
      await decide(first.id, 'approve');
      await upstream.reached(order, `pay:${first.input.item}`);
      for (const approval of rest) await decide(approval.id, 'approve');
      expect([(await resultOf(s, id)).data.length, upstream.calls(order).length]).toEqual([40, 40]);
    });
  });

  describe('queue control', () => {
    const list = async (query: string) => (await s.admin('GET', `/v1/jobs?${query}`)).body;

    test('lists, pauses, resumes and cancels jobs by filter', async () => {
      await s.write(upstream.skill('batch', 'approval: required'));
      const jobs = [];
      for (const order of ['a', 'b', 'c']) jobs.push(await s.invoke('batch', { order }));
      const unrelated = await s.invoke('pay', { order: randomUUID() });
      const page = await list('skill=batch&status=waiting&caller=local&limit=2');
      const rest = await list(`skill=batch&cursor=${page.next_cursor}`);
      expect([...page.jobs, ...rest.jobs].map(({ id }) => id).sort()).toEqual(
        jobs.map(({ id }) => id).sort(),
      );
      expect(rest.next_cursor).toBeNull();
      expect((await list('status=wating&limit=2')).error.issues).toHaveLength(1);

      expect((await s.admin('POST', '/v1/jobs/pause?skill=batch')).body).toEqual({ paused: 3 });
      await decide(jobs[0].approval.id, 'approve');
      await resultOf(s, await submit(s, 'reads', {}));
      expect(await jobOf(s, jobs[0].id)).toMatchObject({ status: 'queued', paused: true });
      const cancel = await runCli([
        'job',
        'cancel',
        '--skill',
        'batch',
        '--status',
        'waiting',
        '--url',
        s.url,
      ]);
      expect(JSON.parse(cancel.stdout)).toEqual({ cancelled: 2 });
      expect((await s.admin('POST', '/v1/jobs/resume', { skill: 'batch' })).body).toEqual({ resumed: 1 });
      const statuses = await Promise.all(jobs.map(async ({ id }) => (await resultOf(s, id)).status));
      expect(statuses).toEqual(['succeeded', 'cancelled', 'cancelled']);
      expect((await jobOf(s, unrelated.id)).status).toBe('waiting');
      expect((await s.admin('POST', '/v1/jobs/cancel?skil=batch')).status).toBe(400);
    });

    test('a rollback counts the jobs that are locked to the withdrawn version', async () => {
      const version = (n: number) =>
        codeSkill(
          'tax',
          `export const run = () => ${n};`,
          `version: ${n}.0.0\napproval: required`,
          `tax/${n}.0.0`,
        );
      await s.write({ ...version(1), ...version(2), ...workflow('taxes', ['tax']) });
      await s.admin('PUT', '/v1/skills/tax/release', { stable: '1.0.0' });
      await s.invoke('tax');
      await s.admin('PUT', '/v1/skills/tax/release', { stable: '2.0.0' });
      for (const ref of ['tax', 'taxes']) await s.invoke(ref);
      expect((await s.admin('POST', '/v1/skills/tax/rollback')).body.withdrawn).toEqual({
        version: '2.0.0',
        jobs: 2,
      });
      expect((await list('uses=tax@2.0.0')).jobs).toHaveLength(2);
    });
  });

  test('a queued job waits for a rule that a reload adds, and then follows the decision', async () => {
    const policy = join(writeFiles(tempFolder(), { 'policy.yaml': 'caps: {}' }), 'policy.yaml');
    const settings = { databaseUrl: await backend(), policy };
    const skills = { ...upstream.skill('note'), ...workflow('notes', ['note']) };
    const api = await startService({ skills, settings: { ...settings, role: 'api' } });
    onTestFinished(() => api.close());
    const order = randomUUID();
    const ids = [await submit(api, 'note', { order }), await submit(api, 'notes', { order })];
    await api.admin('POST', '/v1/jobs/pause');
    const worker = await startService({ folder: api.folder, settings });
    onTestFinished(() => worker.close());
    writeFileSync(policy, 'approvals: [{match: note}]');
    await worker.admin('POST', '/v1/reload');
    await worker.admin('POST', '/v1/jobs/resume');
    for (const [at, id] of ids.entries()) {
      await expect.poll(() => jobOf(api, id)).toMatchObject({ status: 'waiting', approval: {} });
      const { approval } = await jobOf(api, id);
      await api.admin('POST', `/v1/approvals/${approval.id}`, { decision: at ? 'approve' : 'deny' });
    }
    expect(await Promise.all(ids.map((id) => resultOf(api, id)))).toMatchObject([
      { error: { code: 'APPROVAL_DENIED' } },
      { success: true },
    ]);
    expect(upstream.calls(order)).toEqual(['note']);
  });

  test('a rule that a reload adds holds back the later steps of running calls', async () => {
    const policy = join(writeFiles(tempFolder(), { 'policy.yaml': 'caps: {}' }), 'policy.yaml');
    const gates = new Gates();
    const slow = { skill: 'slow', inputs: { gate: '{{request.gate}}' } };
    const grant = 'permissions: {skills: [slow, note]}';
    const skills = {
      ...gates.skill('slow', 'concurrency: 8'),
      ...upstream.skill('note'),
      ...codeSkill('wraps', 'export const run = (input, ctx) => ctx.invoke("note", input);', grant),
      ...codeSkill(
        'code',
        'export const run = (input, ctx) => ctx.invoke("slow", input).then(() => ctx.invoke("note", input));',
        grant,
      ),
      ...workflow('direct', [slow, 'note']),
      ...workflow('wrapped', [slow, 'wraps']),
    };
    const api = await startService({ skills, settings: { databaseUrl: await backend(), policy } });
    onTestFinished(() => api.close());
    const gate = gates.gate();
    const input = { ...gate.input, order: randomUUID() };
    const waiting = [await submit(api, 'direct', input), await submit(api, 'wrapped', input)];
    const cannotWait = [
      api.invoke('direct', input),
      submit(api, 'code', input).then((id) => resultOf(api, id)),
    ];
    await gate.reached(4);
    writeFileSync(policy, 'approvals: [{match: note}]');
    await api.admin('POST', '/v1/reload');
    gate.open();

    for (const { error } of await Promise.all(cannotWait))
      expect(error?.cause?.code ?? error?.code).toBe('APPROVAL_REQUIRED');
    for (const id of waiting) await expect.poll(() => jobOf(api, id)).toMatchObject({ status: 'waiting' });
    expect(upstream.calls(input.order)).toEqual([]);
    for (const id of waiting) {
      const { approval } = await jobOf(api, id);
      await api.admin('POST', `/v1/approvals/${approval.id}`, { decision: 'approve' });
      expect((await resultOf(api, id)).success).toBe(true);
    }
    expect([upstream.calls(input.order), gate.starts()]).toEqual([['note', 'note'], 4]);
  });

  // Last, because the first agent ends keyless use.
  test("the policy can require approval for one agent's calls with effects", async () => {
    const keyOf = async (name: string) =>
      bearer((await s.admin('PUT', `/v1/agents/${name}`, { skills: { note: '*', reads: '*' } })).body.key);
    const [intern, senior] = [await keyOf('intern'), await keyOf('senior')];
    expect((await s.invoke('note', {}, intern)).status).toBe('waiting');
    expect((await s.invoke('reads', {}, intern)).success).toBe(true);
    expect((await s.invoke('note', {}, senior)).success).toBe(true);
  });
}
