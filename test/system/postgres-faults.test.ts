import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { storeAt } from '../db/backend.ts';
import { ASYNC, follow, Gates, jobOf, resultOf, submit } from '../jobs/gated.ts';
import { serveCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { startPostgres } from '../support/postgres.ts';
import { startService } from '../support/service.ts';

const postgres = await startPostgres();
afterAll(() => postgres.close());

test('while the database is down, plain calls work and the rest are UNAVAILABLE; afterwards everything recovers', async () => {
  const gates = new Gates();
  const skills = { ...gates.skill('gated'), ...gates.skill('serial', 'allow_parallel: false') };
  const s = await startService({ skills, settings: { databaseUrl: await postgres.createDatabase() } });
  onTestFinished(() => s.close());
  const [running, open] = [gates.gate(), gates.gate().open()];
  const first = await submit(s, 'serial', running.input);
  await running.reached();
  const second = await submit(s, 'serial', open.input);
  const stream = await follow(s, first);

  await postgres.stop('immediate');
  expect((await s.invoke('gated', open.input)).success).toBe(true);
  for (const answer of [
    await s.invoke('gated', open.input, ASYNC),
    await s.invoke('gated', open.input, { 'idempotency-key': 'k' }),
    await jobOf(s, first),
  ])
    expect(answer.error).toMatchObject({ code: 'UNAVAILABLE', message: expect.stringContaining('database') });
  running.open();
  await s.logged((line) => line.id === first && line.code === 'OK');
  await postgres.start();

  expect((await stream.ended).at(-1)?.data.status).toBe('succeeded');
  for (const id of [second, await submit(s, 'gated', open.input)])
    expect((await resultOf(s, id)).status).toBe('succeeded');
  expect((await s.invoke('serial', open.input, { 'idempotency-key': 'k' })).success).toBe(true);
  expect([running.starts(), open.starts()]).toEqual([1, 4]);
});

test("a job's step waits through an outage for its lock", async () => {
  const gates = new Gates();
  const both = `export async function run(input, ctx) { await ctx.invoke('gated', input); return ctx.invoke('serial', input); }`;
  const skills = {
    ...gates.skill('gated'),
    ...gates.skill('serial', 'allow_parallel: false'),
    ...codeSkill('both', both, 'timeout: 120s\npermissions: {skills: [gated, serial]}'),
  };
  const s = await startService({ skills, settings: { databaseUrl: await postgres.createDatabase() } });
  onTestFinished(() => s.close());
  const gate = gates.gate();
  const id = await submit(s, 'both', gate.input);
  await gate.reached();

  await postgres.stop('immediate');
  gate.open();
  await s.logged((line) => line.parent === id && line.code === 'OK');
  await s.invoke('gated', gates.gate().open().input);
  await postgres.start();
  expect((await resultOf(s, id)).status).toBe('succeeded');
  expect(gate.starts()).toBe(2);
});

test('a replica with capacity takes a job whose message is waiting at a busy one', async () => {
  const gates = new Gates();
  const settings = { databaseUrl: await postgres.createDatabase(), jobConcurrency: 1 };
  const full = await startService({ skills: gates.skill('gated'), settings });
  onTestFinished(() => full.close());
  const long = gates.gate();
  onTestFinished(() => void long.open());
  await submit(full, 'gated', long.input);
  await long.reached();
  const id = await submit(full, 'gated', gates.gate().open().input);

  const idle = await startService({ settings });
  onTestFinished(() => idle.close());
  expect((await jobOf(idle, id, 30)).status).toBe('succeeded');
});

const JOBS = 2000;

test('a job stores its output files after an outage, while a synchronous call reports an unknown outcome', async () => {
  const gates = new Gates();
  const settings = { databaseUrl: await postgres.createDatabase() };
  const s = await startService({ skills: gates.skill('gated'), settings });
  onTestFinished(() => s.close());
  const gate = gates.gate();
  const input = { ...gate.input, keep: 'out.txt' };
  const id = await submit(s, 'gated', input);
  await gate.reached();

  await postgres.stop('immediate');
  gate.open();
  const { error } = await s.invoke('gated', input);
  await postgres.start();
  expect(error).toMatchObject({ code: 'UNAVAILABLE', outcome_unknown: true });
  const job = await resultOf(s, id);
  expect(job.status).toBe('succeeded');
  expect((await s.request('GET', job.files[0].url)).body).toBe('kept');
});

test(
  '2,000 jobs on three replicas all finish, despite killed replicas and a database crash',
  { timeout: 400_000 },
  async () => {
    const logFolder = tempFolder();
    chmodSync(logFolder, 0o777);
    const startsLog = join(logFolder, 'starts');
    const code = `
    import { appendFileSync } from 'node:fs';
    import { setTimeout } from 'node:timers/promises';
    export async function run({ n }) {
      appendFileSync(${JSON.stringify(startsLog)}, n + '\\n');
      return setTimeout(20, n);
    }`;
    const grant = `timeout: 120s\npermissions: {write: [${JSON.stringify(logFolder)}]}`;
    const skills = writeFiles(tempFolder(), {
      ...codeSkill('once', code, grant),
      ...codeSkill('again', code, `${grant}\nidempotent: true`),
    });
    const databaseUrl = await postgres.createDatabase();
    async function serve() {
      const replica = await serveCli([
        '--skills',
        skills,
        '--database-url',
        databaseUrl,
        '--job-concurrency',
        '4',
      ]);
      onTestFinished(async () => void (await replica.stop('SIGKILL')));
      return replica;
    }
    const replicas = await Promise.all([serve(), serve(), serve()]);
    const replace = (at: number) => async () => {
      await replicas[at]!.stop('SIGKILL');
      replicas[at] = await serve();
    };
    const faults = [
      replace(0),
      () => postgres.stop('immediate').then(postgres.start),
      replace(1),
      replace(2),
    ];

    // Like a real client, it retries with the same key until some replica has accepted the job.
    const ids: string[] = [];
    let turn = 0;
    async function client() {
      for (let n = ids.length; n < JOBS; n = ids.length) {
        ids.push('');
        const headers = { ...ASYNC, 'idempotency-key': `job-${n}` };
        const accept = () => replicas[turn++ % 3]!.invoke(n % 2 ? 'again' : 'once', { n }, headers);
        await expect
          .poll(
            async () => {
              const job = await accept();
              ids[n] = job.id;
              return job.status;
            },
            { timeout: 100_000, interval: 100 },
          )
          .toBeDefined();
      }
    }
    const starts = () => readFileSync(startsLog, 'utf8').split('\n').filter(Boolean).map(Number);
    async function injectFaults() {
      for (const [at, fault] of faults.entries()) {
        await expect.poll(() => starts().length, { timeout: 200_000 }).toBeGreaterThan(300 * (at + 1));
        await fault();
      }
    }
    await Promise.all([injectFaults(), ...Array.from({ length: 16 }, client)]);

    const rows = (await storeAt({ dataDir: '', databaseUrl })).tables<any>().selectFrom('jobs');
    const unfinished = () =>
      rows.select(['id', 'status']).where('finished_at', 'is', null).limit(3).execute();
    await expect.poll(unfinished, { timeout: 200_000, interval: 250 }).toEqual([]);

    const stored = await rows.select(['id', 'outcome']).execute();
    const outcomes = new Map(stored.map(({ id, outcome }) => [id, JSON.parse(outcome)]));
    expect([...outcomes.keys()].sort()).toEqual(ids.toSorted());
    const runs = Array<number>(JOBS).fill(0);
    for (const n of starts()) runs[n]!++;
    for (const [n, id] of ids.entries()) {
      const outcome = outcomes.get(id);
      if (n % 2 || outcome.success) expect(outcome).toMatchObject({ success: true, data: n });
      else expect(outcome.error.outcome_unknown).toBe(true);
      if (n % 2 === 0) expect(outcome.success ? [1] : [0, 1]).toContain(runs[n]);
    }
    // A kill loses only the jobs that that replica was running or had just finished.
    expect([...outcomes.values()].filter(({ success }) => !success).length).toBeLessThan(JOBS / 10);
  },
);
