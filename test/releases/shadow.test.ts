import { readdirSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { SHADOW_LIMITS } from '../../src/releases/limits.ts';
import { tempFolder } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { startService, type TestService } from '../support/service.ts';
import { operate, versioned, workflow } from './support.ts';

describe.skipIf(!inject('canConfine'))('a shadow', () => {
  const methods: string[] = [];
  const held: ServerResponse[] = [];
  const outside = createServer((request, response) => {
    if (request.url === '/hold') return void held.push(response);
    methods.push(request.method!);
    response.end();
  });
  let host: string;
  let service: TestService;
  let ops: ReturnType<typeof operate>;

  beforeAll(async () => {
    host = `127.0.0.1:${await listenOnLoopback(outside)}`;
    service = await startService();
    ops = operate(service);
  });
  afterAll(async () => {
    await service.close();
    outside.close().closeAllConnections();
  });

  /** Each version is a handler body and extra manifest lines. */
  async function shadow(id: string, stable: [string, string?], candidate: [string, string?]) {
    await service.write({ ...versioned(id, '1.0.0', ...stable), ...versioned(id, '2.0.0', ...candidate) });
    await ops.release(id, { stable: '1.0.0', shadow: { version: '2.0.0', percent: 100 } });
  }

  async function reportAfter(id: string, calls: number) {
    let report: any;
    await expect
      .poll(
        async () =>
          (report = await ops.get(`/v1/skills/${id}/shadow`)).compared + report.not_run + report.dropped,
      )
      .toBe(calls);
    return report;
  }

  const release = () => held.splice(0).forEach((response) => response.end());
  const holding = () =>
    [
      `await fetch('http://${host}/hold'); return 1;`,
      `timeout: 60s\nconcurrency: 100\npermissions: {network: ["${host}"]}`,
    ] as [string, string];

  test('reports agreement, differences by field, errors and latency, and is not counted as traffic', async () => {
    const schema = (fallback: number) =>
      `input_schema: {type: object, properties: {n: {}, d: {default: ${fallback}}}}`;
    await shadow(
      'sums',
      ['return { items: [{ n: input.n }], d: input.d };', schema(1)],
      [
        "if (input.n === 0) throw new Error('zero'); return { items: [{ n: input.n === 1 ? 1 : String(input.n) }], d: input.d };",
        schema(2),
      ],
    );
    const inputs = [{ n: 1, d: 0 }, { n: 0 }, { n: 1 }, { n: 2026010100000000001n, d: 0 }];
    for (const input of inputs) expect((await service.invoke('sums', input)).version).toBe('1.0.0');
    const report = await reportAfter('sums', 4);
    expect(report).toMatchObject({
      agreement: 0.25,
      stable: { version: '1.0.0', error_rate: 0, latency_ms: { p50: expect.any(Number) } },
      candidate: { version: '2.0.0', error_rate: 0.25, error_codes: { EXEC_FAILED: 1 } },
    });
    expect(
      Object.fromEntries(report.differences.map(({ field, samples }: any) => [field, samples])),
    ).toMatchObject({
      '(outcome)': [{ input: '{"n":0}', stable: 'OK', candidate: 'EXEC_FAILED' }],
      '/d': [{ input: '{"n":1}', stable: 1, candidate: 2 }],
      '/items/*/n': [{ stable: 2026010100000000001n, candidate: '2026010100000000001' }],
    });
    expect((await ops.get('/v1/invocations?skill=sums')).invocations).toEqual([]);
    expect(await ops.get('/metrics')).not.toMatch(/invocations_total\{skill="sums",version="2/);
    await ops.rollback('sums');
    expect(await ops.get('/v1/skills/sums/shadow')).toMatchObject({ percent: 0, compared: 4 });
  });

  test('cannot write, post or open a socket, nor can its sub-skills, and the report says so', async () => {
    const out = tempFolder();
    const acts = `
      if (input.act === 'write') (await import('node:fs')).writeFileSync('${out}/paid', 'x');
      if (input.act === 'socket') await new Promise((ok, fail) => import('node:http').then((http) => http.get('http://${host}', ok).on('error', fail)));
      if (input.act === 'GET' || input.act === 'POST') await ctx.fetch('http://${host}', { method: input.act });
      return 1;`;
    await service.write({
      ...versioned(
        'doer',
        '1.0.0',
        acts,
        `permissions: {write: ["${out}"], network: [{host: "${host}", methods: [GET, POST]}]}`,
      ),
      ...versioned('dialer', '1.0.0', acts, 'permissions: {network: true}'),
    });
    await shadow(
      'refund',
      ['return 1;'],
      [
        "return ctx.invoke(input.act === 'socket' ? 'dialer' : 'doer', input);",
        'permissions: {skills: [doer, dialer]}',
      ],
    );
    for (const act of ['write', 'socket', 'POST', 'GET']) await service.invoke('refund', { act });
    const report = await reportAfter('refund', 4);
    expect(report).toMatchObject({ agreed: 1, not_run: 3, candidate: { errors: 0 } });
    expect(report.notes.join()).toContain('needs effects');
    expect([readdirSync(out), methods]).toEqual([[], ['GET']]);
  });

  test('stores neither values nor keys of a skill with record: false', async () => {
    await shadow('private', ['return { [input.who]: 1 };', 'record: false'], ['return { [input.who]: 2 };']);
    await service.invoke('private', { who: 'ada@example.com' });
    const report = await reportAfter('private', 1);
    expect(report.differences).toEqual([{ field: '/*', count: 1, samples: [] }]);
    expect(JSON.stringify([report, service.logs])).not.toContain('ada@');
  });

  test('also compares a call whose input the stable version rejected', async () => {
    await shadow(
      'relaxed',
      ['return 1;', 'input_schema: {type: object, properties: {n: {}}, required: [n]}'],
      ['return 1;'],
    );
    await service.invoke('relaxed', {});
    expect((await reportAfter('relaxed', 1)).differences).toMatchObject([
      { field: '(outcome)', samples: [{ stable: 'INVALID_PARAMS', candidate: 'OK' }] },
    ]);
  });

  test("also samples a workflow's step", async () => {
    await shadow('inner', ['return 1;', 'internal: true'], ['return 1;', 'internal: true']);
    await service.write(workflow('outer', '1.0.0', 'inner'));
    await service.invoke('outer');
    expect(await reportAfter('inner', 1)).toMatchObject({ agreed: 1 });
  });

  test('never blocks a caller, even with allow_parallel: false', async () => {
    const [body, manifest] = holding();
    await shadow(
      'single',
      ['return 1;', 'allow_parallel: false'],
      [body, `allow_parallel: false\n${manifest}`],
    );
    await service.invoke('single');
    await expect.poll(() => held.length).toBe(1);
    await ops.rollback('single');
    expect((await service.invoke('single')).success).toBe(true);
    release();
    await reportAfter('single', 1);
  });

  test('runs beside many waiting calls, and is dropped while the service is also busy', async () => {
    await service.write(versioned('busy', '1.0.0', ...holding()));
    await shadow('spared', ['return 1;'], ['return 1;']);
    const load = Array.from({ length: SHADOW_LIMITS.callsInFlight + 1 }, () => service.invoke('busy'));
    await expect.poll(() => held.length).toBe(load.length);
    expect((await service.invoke('spared')).success).toBe(true);
    expect(await reportAfter('spared', 1)).toMatchObject({ compared: 1, dropped: 0 });

    let busy = setImmediate(function spin() {
      for (const end = performance.now() + 5; performance.now() < end;);
      busy = setImmediate(spin);
    });
    await service.invoke('spared');
    const report = await reportAfter('spared', 2).finally(() => clearImmediate(busy));
    expect(report).toMatchObject({ compared: 1, dropped: 1 });
    release();
    await Promise.all(load);
  });
});
