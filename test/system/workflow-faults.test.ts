import { afterAll, expect, onTestFinished, test } from 'vitest';
import { storeAt } from '../db/backend.ts';
import { ASYNC } from '../jobs/gated.ts';
import { startUpstream, workflow } from '../jobs/upstream.ts';
import { serveCli } from '../support/cli.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { startPostgres } from '../support/postgres.ts';

const postgres = await startPostgres();
afterAll(() => postgres.close());

const STEPS = [0, 1, 2, 3, 4];
const GATED = 2;
/** Every other order has steps that are not idempotent. */
const ORDERS = Array.from({ length: 1000 }, (_, order) => order);
const kindOf = (order: number) => (order % 2 ? 'once' : 'again');
const PATIENCE = { timeout: 240_000, interval: 100 };

test.for([
  { name: 'SQLite', count: 1 },
  { name: 'three PostgreSQL replicas', count: 3 },
])(
  'on $name, 1,000 workflows with approvals survive kills and a restart',
  { timeout: 300_000 },
  async ({ count }, { annotate }) => {
    const upstream = await startUpstream();
    onTestFinished(() => void upstream.close());
    const skills = tempFolder();
    for (const kind of ['again', 'once']) {
      for (const step of STEPS) {
        const manifest = `concurrency: 8\nidempotent: ${kind === 'again'}\napproval: ${step === GATED}`;
        writeFiles(skills, upstream.skill(`${kind}_${step}`, manifest));
      }
      writeFiles(
        skills,
        workflow(
          kind,
          STEPS.map((step) => `${kind}_${step}`),
        ),
      );
    }
    const place = {
      dataDir: tempFolder(),
      databaseUrl: count > 1 ? await postgres.createDatabase() : undefined,
    };
    async function serve() {
      const data = place.databaseUrl ? tempFolder() : place.dataDir;
      const env = { SKILLHOST_DATABASE_URL: place.databaseUrl };
      const replica = await serveCli(['--skills', skills, '--data', data, '--job-concurrency', '8'], { env });
      onTestFinished(async () => void (await replica.stop('SIGKILL')));
      return replica;
    }
    const replicas = await Promise.all(Array.from({ length: count }, serve));
    let turn = 0;
    const any = () => replicas[turn++ % count]!;
    const db = (await storeAt(place)).tables<any>();

    // Like a real client, it retries with the same key until some replica has accepted the job.
    const ids: string[] = [];
    const unsent = ORDERS.values();
    async function client() {
      for (const order of unsent) {
        const headers = { ...ASYNC, 'idempotency-key': `order-${order}` };
        const send = async () => {
          const job = await any().invoke(kindOf(order), { order }, headers);
          ids[order] = job.id;
          return job.status;
        };
        await expect.poll(send, PATIENCE).toBeDefined();
      }
    }

    // For each order: how many requests the upstream had received when it was first approved.
    const approvedAt = new Map<number, number>();
    async function approvePending() {
      for (const { id, input } of (await any().admin('GET', '/v1/approvals')).body.approvals ?? []) {
        if (!approvedAt.has(input.order)) approvedAt.set(input.order, upstream.received.length);
        // Two people approve at once.
        await Promise.all(
          [any(), any()].map((at) => at.admin('POST', `/v1/approvals/${id}`, { decision: 'approve' })),
        );
      }
    }
    async function approver() {
      const unfinished = async () => {
        await approvePending();
        const { jobs } = await db
          .selectFrom('jobs')
          .select(db.fn.count('finished_at').as('jobs'))
          .executeTakeFirstOrThrow();
        return ORDERS.length - Number(jobs);
      };
      await expect.poll(unfinished, PATIENCE).toBe(0);
    }

    // The steps that the database showed as finished after each stop, and how many requests had arrived by then.
    const finishedAt: { job: string; skill: string; received: number }[] = [];
    const replace = (at: number, signal: NodeJS.Signals) => async () => {
      await replicas[at % count]!.stop(signal);
      const rows = await db
        .selectFrom('job_steps')
        .selectAll()
        .where('finished_in_run', 'is not', null)
        .execute();
      const received = upstream.received.length;
      finishedAt.push(
        ...rows.map(({ job_id, report }) => ({ job: job_id, skill: JSON.parse(report).skill, received })),
      );
      replicas[at % count] = await serve();
    };
    const restartDatabase =
      count > 1 ? () => postgres.stop('immediate').then(postgres.start) : replace(0, 'SIGKILL');
    async function injectFaults() {
      const faults = [
        replace(0, 'SIGKILL'),
        replace(1, 'SIGTERM'),
        restartDatabase,
        replace(2, 'SIGKILL'),
        replace(1, 'SIGKILL'),
      ];
      for (const [at, fault] of faults.entries()) {
        await expect.poll(() => upstream.received.length, PATIENCE).toBeGreaterThan(600 * (at + 1));
        await fault();
      }
    }
    await Promise.all([injectFaults(), approver(), ...Array.from({ length: 8 }, client)]);

    const rows = await db.selectFrom('jobs').select(['id', 'outcome', 'runs']).execute();
    const outcomes = new Map(rows.map(({ id, outcome }) => [id, JSON.parse(outcome)]));
    const requests = upstream.received.map((request, at) => ({
      ...request,
      at,
      step: Number(request.skill.at(-1)),
    }));
    for (const order of ORDERS) {
      const { success, error, steps } = outcomes.get(ids[order]);
      const own = requests.filter(({ input }) => input.order === order);
      const sequence = own.map(({ step }) => step);
      if (kindOf(order) === 'again')
        expect([order, success, [...new Set(sequence)]]).toEqual([order, true, STEPS]);
      else expect(sequence).toEqual(success ? STEPS : STEPS.slice(0, sequence.length));
      if (!success) expect([error.outcome_unknown, steps.at(-1).outcome]).toEqual([true, 'failed']);
      expect(sequence).toEqual(sequence.toSorted());
      expect(new Set(own.map(({ step, key }) => `${step} ${key}`)).size).toBe(new Set(sequence).size);
      expect(own.filter(({ step, at }) => step >= GATED && at < (approvedAt.get(order) ?? Infinity))).toEqual(
        [],
      );
      for (const { skill, received } of finishedAt.filter(({ job }) => job === ids[order]))
        expect(own.filter((request) => request.skill === skill && request.at >= received)).toEqual([]);
    }
    // The faults hit jobs in progress: an undisturbed job has two runs, one on each side of its approval.
    const resumed = rows.filter(({ runs }) => runs > 2).length;
    const failed = [...outcomes.values()].filter(({ success }) => !success).length;
    const repeated = requests.length - new Set(requests.map(({ key }) => key)).size;
    await annotate(
      `${resumed} resumed, ${repeated} idempotent steps repeated, ${failed} with an unknown outcome`,
    );
    expect(rows).toHaveLength(ORDERS.length);
    expect(resumed).toBeGreaterThan(0);
    expect(finishedAt.length).toBeGreaterThan(0);
    expect(failed).toBeLessThan(ORDERS.length / 10);
  },
);
