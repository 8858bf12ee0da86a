import { setTimeout as delay } from 'node:timers/promises';
import { createPostgresBackend, Queue, Worker } from 'bullmq';
import { MIGRATIONS } from '../src/app/migrations.ts';
import { createTelemetry } from '../src/core/telemetry.ts';
import { openStore } from '../src/db/store.ts';
import type { JobTables } from '../src/jobs/tables.ts';
import { startPostgres } from '../test/support/postgres.ts';
import { load, SECONDS } from './harness/load.ts';
import { median, repeat, ROUNDS, type Row } from './harness/rounds.ts';
import { splitSamples } from './harness/samples.ts';
import { scratchPath } from './harness/scratch.ts';
import type { Servers } from './harness/servers.ts';
import { SPLIT, writeSkills } from './harness/skills.ts';

const CLIENTS = 32;

/** Jobs end to end: from the first submission until the last result is on disk. */
export async function jobs(servers: Servers): Promise<Row[]> {
  const perSecond = median(await withProduct(servers, undefined, (round) => repeat(ROUNDS, round)));
  const measured = `${Math.round(perSecond)} a second`;
  return [{ work: 'Jobs end to end, embedded', measured, goal: '2000 a second', met: perSecond >= 2000 }];
}

export async function postgresJobs(servers: Servers): Promise<Row[]> {
  const postgres = await startPostgres({ fsync: true });
  const [ours, bare]: [number[], number[]] = [[], []];
  try {
    const bareUrl = await postgres.createDatabase();
    await bareRound(bareUrl);
    await withProduct(servers, await postgres.createDatabase(), (round) =>
      repeat(ROUNDS, async () => ours.push(await round()) && bare.push(await bareRound(bareUrl))),
    );
  } finally {
    await servers.stop();
    await postgres.close();
  }
  const times = median(ours.map((rate, round) => rate / (bare[round] ?? NaN)));
  const rates = `${Math.round(median(ours))} against ${Math.round(median(bare))} a second`;
  const measured = `${times.toFixed(2)}× bare BullMQ with an empty handler (${rates})`;
  return [{ work: 'Jobs end to end, PostgreSQL', measured, goal: '0.6×', met: times >= 0.6 }];
}

/** Starts and warms the service, and passes `measure` a function that runs one round. Every result is checked. */
async function withProduct<Result>(
  servers: Servers,
  databaseUrl: string | undefined,
  measure: (round: () => Promise<number>) => Promise<Result>,
): Promise<Result> {
  const dataDir = scratchPath();
  // Room for a whole round, so that no time goes into refusals.
  const flags = ['--data', dataDir, '--job-backlog', '1000000'];
  const { url } = await servers.skillhost(writeSkills([SPLIT]), flags, {
    SKILLHOST_DATABASE_URL: databaseUrl,
  });
  const telemetry = createTelemetry('silent', process.stderr);
  const store = await openStore({ dataDir, databaseUrl, migrations: MIGRATIONS, telemetry });
  const rows = store.tables<JobTables>().selectFrom('jobs');

  async function round(): Promise<number> {
    const [samples, startedAt] = [splitSamples(), Date.now()];
    // wrk takes 202 for a wrong answer; the results are checked below.
    await load({ url, samples, connections: CLIENTS, headers: { prefer: 'respond-async' }, mayFail: true });
    do await delay(100);
    while (await rows.select('id').where('finished_at', 'is', null).limit(1).executeTakeFirst());
    const done = await rows
      .select(['outcome', 'created_at', 'finished_at'])
      .where('created_at', '>=', startedAt)
      .execute();
    let [first, last] = [Infinity, 0];
    for (const { outcome, created_at, finished_at } of done) {
      const sample = samples[Number(/"tag":(\d+)/.exec(outcome ?? '')?.[1])];
      if (!sample || !outcome?.includes(sample.answer)) throw new Error(`Wrong result: ${outcome}`);
      [first, last] = [Math.min(first, created_at), Math.max(last, finished_at ?? 0)];
    }
    if (done.length === 0) throw new Error('No job was accepted.');
    return (done.length * 1000) / (last - first);
  }

  try {
    await round();
    return await measure(round);
  } finally {
    await store.close();
  }
}

/** As many clients add jobs for as long, and one worker empties the queue. */
async function bareRound(connectionString: string): Promise<number> {
  const queue = new Queue('bare', { connection: { connectionString, migrate: true } }, createPostgresBackend);
  await queue.waitUntilReady();
  const options = { connection: { connectionString }, concurrency: CLIENTS };
  const worker = new Worker('bare', () => Promise.resolve(), options, createPostgresBackend);
  await worker.waitUntilReady();
  let [added, completed] = [0, 0];
  worker.on('completed', () => completed++);
  const startedAt = performance.now();
  const client = async (): Promise<void> => {
    while (performance.now() - startedAt < SECONDS * 1000)
      await queue.add('job', { tag: added++ }, { removeOnComplete: true });
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
  while (completed < added) await delay(5);
  const perSecond = (completed * 1000) / (performance.now() - startedAt);
  await Promise.all([worker.close(), queue.close()]);
  return perSecond;
}
