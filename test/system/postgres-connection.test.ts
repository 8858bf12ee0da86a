import { execFileSync, spawn } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { PostgresPool } from '../../src/db/postgres-pool.ts';
import { resultOf, submit } from '../jobs/gated.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { reservePort } from '../support/loopback.ts';
import { startPostgres } from '../support/postgres.ts';
import { startService } from '../support/service.ts';

const postgres = await startPostgres();
afterAll(() => postgres.close());

const psql = (url: string, query: string) =>
  execFileSync('psql', ['--no-psqlrc', '-tAc', query, url], { encoding: 'utf8', stdio: 'pipe' }).trim();

async function query(url: string, text: string): Promise<string> {
  const pool = new PostgresPool(url, { max: 1 });
  return String(Object.values((await pool.query(text).finally(() => pool.end())).rows[0]!)[0]);
}

/** Runs a job, and checks that neither the store nor BullMQ logged an error. */
async function expectToServe(databaseUrl: string) {
  const s = await startService({
    skills: codeSkill('plain', 'export const run = () => 1;'),
    settings: { databaseUrl },
  });
  const job = await resultOf(s, await submit(s, 'plain', {}));
  await s.close();
  expect([job.data, s.logs.filter(({ level }) => level >= 50)]).toEqual([1, []]);
}

/** Debian's PgBouncer in session mode, with its default settings and a self-signed certificate for `localhost`. */
async function startPgBouncer(tlsMode: string) {
  const [folder, port, target] = [
    tempFolder(),
    await reservePort(),
    new URL(await postgres.createDatabase()),
  ];
  const [key, cert] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost'.split(
    ' ',
  );
  execFileSync('openssl', [...request, '-keyout', key, '-out', cert], { stdio: 'ignore' });
  const settings = `[databases]
* = host=127.0.0.1 port=${target.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = ${folder}/users.txt
client_tls_sslmode = ${tlsMode}
client_tls_key_file = ${key}
client_tls_cert_file = ${cert}
`;
  writeFiles(folder, { 'pgbouncer.ini': settings, 'users.txt': '"skillhost" "p#ss+word"\n' });
  for (const path of [folder, key]) chmodSync(path, 0o755);
  // PgBouncer refuses to run as root.
  const user = process.getuid?.() === 0 ? ['--user', 'nobody'] : [];
  const child = spawn('/usr/sbin/pgbouncer', [...user, join(folder, 'pgbouncer.ini')], { stdio: 'ignore' });
  onTestFinished(() => void child.kill('SIGKILL'));
  const urlOf = (hosts = `127.0.0.1:${port}`) => `postgres://skillhost:p#ss+word@${hosts}${target.pathname}`;
  await expect.poll(() => psql(urlOf(), 'select 1')).toBe('1');
  return { urlOf, port, cert };
}

test('the service works through PgBouncer, with sslmode=require and a self-signed certificate', async () => {
  const { urlOf } = await startPgBouncer('require');
  await expectToServe(`${urlOf()}?sslmode=require`);
});

test.each(['require', 'disable'])(
  'a URL connects exactly when psql does, if the server has TLS on %s',
  async (mode) => {
    const { urlOf, port, cert } = await startPgBouncer(mode);
    const urls = [
      ...['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full', 'bogus'].flatMap((sslmode) => [
        `${urlOf()}?sslmode=${sslmode}`,
        `${urlOf()}?sslmode=${sslmode}&sslrootcert=${cert}`,
      ]),
      urlOf(),
      `${urlOf(`localhost:${port}`)}?sslmode=verify-full&sslrootcert=${cert}`,
      `${urlOf(`db.invalid:${port}`)}?hostaddr=127.0.0.1`,
      `${urlOf('')}?host=127.0.0.1&port=${port}&connect_timeout=20`,
      urlOf(`127.0.0.1:${await reservePort()},127.0.0.1:${port}`),
    ];
    const verdicts = (connect: (url: string, text: string) => unknown) =>
      Promise.all(
        urls.map(async (url) => [url, await (async () => connect(url, 'select 1'))().catch(() => 'refused')]),
      );
    expect(await verdicts(query)).toEqual(await verdicts(psql));
  },
);

test('?options= chooses the schema, and jobs go through the queue', async () => {
  const url = await postgres.createDatabase();
  psql(url, 'create schema tenant');
  await expectToServe(`${url}?options=-c%20search_path%3Dtenant`);
  expect(psql(url, 'select count(*) from tenant.jobs')).toBe('1');
});

test("another program's tables are left alone", async () => {
  const url = await postgres.createDatabase();
  psql(
    url,
    "create table migrations (version text); create table jobs (id int); insert into migrations values ('x')",
  );
  for (let start = 0; start < 2; start++) await expectToServe(url);
  expect(psql(url, 'select version, (select count(*) from skillhost_public.jobs) from migrations')).toBe(
    'x|2',
  );
});

test('a failure of the queue is logged, and the job still runs', async () => {
  const databaseUrl = await postgres.createDatabase();
  const s = await startService({
    skills: codeSkill('plain', 'export const run = () => 1;'),
    settings: { databaseUrl },
  });
  onTestFinished(() => s.close());
  psql(databaseUrl, 'alter schema bullmq rename to gone');
  expect((await resultOf(s, await submit(s, 'plain', {}))).data).toBe(1);
  expect(s.logs).toContainEqual(expect.objectContaining({ level: 50, msg: 'the job queue failed' }));
});
