import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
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

// It hangs on request, so that a job can be caught running.
const handler = (greeting: string): string => `
  import { existsSync, readFileSync, writeFileSync } from 'node:fs';
  import { setTimeout } from 'node:timers/promises';
  export async function run({ name }, ctx) {
    if (ctx.context.hang) await setTimeout(60_000);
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

mkdirSync(join(work, 'skills'));
const flags = { skills: join(work, 'skills'), data: join(work, 'data'), port: '0', logLevel: 'error' };
const server = await startServer({
  settings: readSettings({ ...flags, jobConcurrency: '1', drainSeconds: '0' }, {}),
  env: { PATH: process.env.PATH, SKILLHOST_ADMIN_KEY: ADMIN_KEY },
  logStream: process.stderr,
  watch: false,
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
const { key } = await send('PUT', '/agents/ann', { skills: { greet: '1.0.0' } });
await send('POST', '/skills', await archive('2.0.0', 'Hi'));
await send('PUT', '/skills/greet/release', { stable: '1.0.0', shadow: { version: '2.0.0', percent: 100 } });
await send('POST', '/skills/greet/invoke', { input: { name: 'Bo' } });
await until('shadow_runs');
await send('PUT', '/skills/greet/release', { stable: '2.0.0' });

const greet = async (body: object, headers?: object): Promise<string | undefined> =>
  (await send('POST', '/skills/greet/invoke', body, { authorization: `Bearer ${key}`, ...headers })).id;
const [input, files, asJob] = [{ name: '安' }, { 'in.txt': 'tea' }, { prefer: 'respond-async' }];
const refused = await greet({ input: { nam: 'Ann' } });
const keyed = await greet({ input }, { 'idempotency-key': 'first' });
const finished = await greet({ input, files }, asJob);
const interrupted = await greet({ input, context: { hang: true } }, asJob);
await until('jobs', sql`id = ${interrupted} and status = 'running'`);
const queued = await greet({ input, files }, asJob);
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
await Promise.all([until('journal'), until('jobs', sql`id = ${finished} and status = 'succeeded'`)]);

// A copy made while it serves is what a crash would leave. This machine's name stays out of it.
await sql`vacuum into ${databaseFile(target)}`.execute(db);
await server.close();
const copy = new Sqlite(databaseFile(target));
copy.exec('delete from replicas; vacuum; pragma journal_mode = wal');
copy.close();
const facts = { madeAt: new Date(), agentKey: key, refused, keyed, finished, interrupted, queued };
writeFileSync(join(target, 'facts.json'), `${JSON.stringify(facts, null, 2)}\n`);
rmSync(work, { recursive: true });
