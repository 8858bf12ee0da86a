import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { sql } from 'kysely';
import Sqlite from 'libsql';
import { create as tar } from 'tar';
import { startServer } from '../src/app/server.ts';
import { readSettings } from '../src/app/settings.ts';
import { databaseFile } from '../src/db/sqlite.ts';

// Makes a small data folder that holds every kind of stored thing, for later releases to prove that they open it.
// Once for each released format: npm run build && npx tsx scripts/make-data-fixture.ts test/fixtures/data-format-N

const target = resolve(process.argv[2] ?? assert.fail('Name the folder to make.'));
mkdirSync(target);
const work = mkdtempSync(join(tmpdir(), 'skillhost-fixture-'));
const ADMIN_KEY = 'fixture-admin-key';

const handler = (greeting: string): string => `
  import { existsSync, readFileSync, writeFileSync } from 'node:fs';
  export async function run({ name }, ctx) {
    ctx.progress(0.5, 'half way');
    if (!existsSync('in.txt')) return '${greeting}, ' + name;
    writeFileSync('out.txt', readFileSync('in.txt', 'utf8').toUpperCase());
    await ctx.keep('out.txt');
    return '${greeting}, ' + name;
  }`;

async function archive(version: string, greeting: string): Promise<Buffer> {
  const cwd = join(work, version);
  mkdirSync(cwd);
  const schema = '{type: object, properties: {name: {type: string}}, required: [name]}';
  const manifest = `id: greet\nversion: ${version}\ndescription: Greets a person.\ninput_schema: ${schema}\n`;
  writeFileSync(join(cwd, 'skill.yaml'), manifest);
  writeFileSync(join(cwd, 'exec.mjs'), handler(greeting));
  return tar({ cwd, gzip: true, portable: true }, ['skill.yaml', 'exec.mjs']).concat();
}

// Its result shows whether a step ran here or in the test. It hangs on request, so that a job can be caught running.
const STAGE_HANDLER = `
  export async function run({ hang }) {
    const stage = process.env.FIXTURE_STAGE;
    if (hang && stage === 'making') await new Promise((resolve) => setTimeout(resolve, 60_000));
    return stage;
  }`;
const permissions = { env: ['FIXTURE_STAGE'] };
const afterStage = (second: object): object => ({
  steps: [{ skill: 'stage' }, { id: 'second', ...second }],
  output: ['{{steps.stage.output}}', '{{steps.second.output}}'],
});
const manifests = {
  stage: { permissions },
  charge: { permissions: { ...permissions, network: true } },
  gated: { permissions, approval: 'required' },
  halves: afterStage({ skill: 'stage', inputs: { hang: true } }),
  asks: afterStage({ skill: 'gated' }),
};
for (const [id, manifest] of Object.entries(manifests)) {
  const folder = join(work, 'skills', id);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'skill.yaml'), JSON.stringify({ id, description: id, ...manifest }));
  if (!('steps' in manifest)) writeFileSync(join(folder, 'exec.mjs'), STAGE_HANDLER);
}

// It refuses the webhook's events, so that they stay stored.
const receiver = createServer((_request, response) => response.writeHead(503).end()).listen(0, '127.0.0.1');
await once(receiver.unref(), 'listening');

const flags = { skills: join(work, 'skills'), data: join(work, 'data'), port: '0', logLevel: 'error' };
const server = await startServer({
  settings: readSettings({ ...flags, jobConcurrency: '2', drainSeconds: '0', workspaces: 'on' }, {}),
  env: {
    PATH: process.env.PATH,
    SKILLHOST_ADMIN_KEY: ADMIN_KEY,
    SKILLHOST_ENCRYPTION_KEY: 'fixture-encryption-key',
    SKILLHOST_WEBHOOK_URL: `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`,
    SKILLHOST_WEBHOOK_SECRET: 'fixture-webhook-secret',
    FIXTURE_STAGE: 'making',
  },
  logStream: process.stderr,
});

async function send(
  method: string,
  path: string,
  body?: object,
  headers?: object,
): Promise<Record<string, string>> {
  const response = await fetch(`${server.url}/v1${path}`, {
    method,
    headers: { authorization: `Bearer ${ADMIN_KEY}`, 'content-type': 'application/json', ...headers },
    body: Buffer.isBuffer(body) ? body : body && JSON.stringify(body),
  });
  const answer = (await response.json()) as Record<string, string>;
  assert(response.ok || answer.id, JSON.stringify(answer));
  return answer;
}

const db = server.service.store.tables<Record<string, Record<string, unknown>>>();
async function until(table: string, condition = sql<boolean>`true`): Promise<void> {
  while (!(await db.selectFrom(table).selectAll().where(condition).executeTakeFirst())) await delay(20);
}

await send('POST', '/skills?pack=greetings', await archive('1.0.0', 'Hello'));
const { key } = await send('PUT', '/agents/ann', {
  skills: { greet: '1.0.0', charge: '*', halves: '*', asks: '*' },
  workspaces: true,
});
await send('POST', '/skills', await archive('2.0.0', 'Hi'));
await send('PUT', '/skills/greet/release', { stable: '1.0.0', shadow: { version: '2.0.0', percent: 100 } });
await send('POST', '/skills/greet/invoke', { input: { name: 'Bo' } });
await until('shadow_runs');
await send('PUT', '/skills/greet/release', { stable: '2.0.0' });

const post = async (path: string, body: object, headers?: object): Promise<string | undefined> =>
  (await send('POST', path, body, { authorization: `Bearer ${key}`, ...headers })).id;
const greet = post.bind(null, '/skills/greet/invoke');
const [input, files, asJob] = [{ name: '安' }, { 'in.txt': 'tea' }, { prefer: 'respond-async' }];
const refused = await greet({ input: { nam: 'Ann' } });
const keyed = await greet({ input }, { 'idempotency-key': 'first' });
const finished = await greet({ input, files }, asJob);
await until('jobs', sql`id = ${finished} and status = 'succeeded'`);

const workspace = await post('/workspaces', { files });
await post(`/workspaces/${workspace}/run`, { language: 'bash', code: 'tr a-z A-Z < in.txt > out.txt' });

const { key: approverKey } = await send('POST', '/keys', { name: 'bo', role: 'approver' });
const ask = (order: number) =>
  post('/skills/asks/invoke', { input: { order }, secrets: { token: 'a secret' } });
async function decided(job: string | undefined, decision: string): Promise<string | undefined> {
  const { id } = await db
    .selectFrom('approvals')
    .select('id')
    .where('job_id', '=', job)
    .executeTakeFirstOrThrow();
  const approver = { authorization: `Bearer ${approverKey}` };
  await send('POST', `/approvals/${String(id)}`, { decision, comment: 'I have looked.' }, approver);
  return job;
}
const waiting = await ask(1);
const denied = await decided(await ask(2), 'deny');

await Promise.all([until('journal'), until('call_stats')]);

// These two occupy the job workers, so that the later jobs stay queued.
const interrupted = await post('/skills/charge/invoke', { input: { hang: true } }, asJob);
const halfFinished = await post('/skills/halves/invoke', { input: {} }, asJob);
await until('job_steps', sql`job_id = ${interrupted} and begun = 1`);
await until('job_steps', sql`job_id = ${halfFinished} and seq = 1`);
const queued = await greet({ input, files }, asJob);
const queuedWithEffects = await post('/skills/charge/invoke', { input: {} }, asJob);
const approved = await decided(await ask(3), 'approve');
await server.service.reviews.add({
  invocationId: 'req_reviewed',
  skill: 'greet',
  version: '1.0.0',
  data: {
    input,
    answer: 'Hm',
    error: { code: 'INVALID_OUTPUT', action: 'tell_user', message: 'No greeting.' },
  },
});

// A copy made while it serves is what a crash would leave. This machine's name stays out of it.
await sql`vacuum into ${databaseFile(target)}`.execute(db);
await server.close();
const copy = new Sqlite(databaseFile(target));
copy.exec('delete from replicas; vacuum; pragma journal_mode = wal');
copy.close();
const facts = {
  ...{
    madeAt: new Date(),
    agentKey: key,
    approverKey,
    workspace,
    refused,
    keyed,
    finished,
    interrupted,
    halfFinished,
  },
  ...{ queued, queuedWithEffects, waiting, approved, denied },
};
writeFileSync(join(target, 'facts.json'), `${JSON.stringify(facts, null, 2)}\n`);
rmSync(work, { recursive: true });
