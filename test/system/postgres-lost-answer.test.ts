import { connect, createServer, type Socket } from 'node:net';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { ASYNC, Gates, resultOf, submit } from '../jobs/gated.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { startPostgres } from '../support/postgres.ts';
import { startService } from '../support/service.ts';

const postgres = await startPostgres();
afterAll(() => postgres.close());

/** A relay to the database that can let one statement commit, and drop the connection before the response. */
async function startRelay(databaseUrl: string) {
  const url = new URL(databaseUrl);
  const port = Number(url.port);
  let target: string | undefined;
  const server = createServer((client: Socket) => {
    const database = connect(port, '127.0.0.1');
    let cut = false;
    client.on('data', (bytes) => {
      if (target && bytes.includes(target)) [cut, target] = [true, undefined];
      database.write(bytes);
    });
    // 'Z' with this length is ReadyForQuery, which follows the commit.
    database.on('data', (bytes) =>
      cut ? bytes.includes('Z\0\0\0\x05') && client.destroy() : client.write(bytes),
    );
    client.on('error', () => {}).on('close', () => database.destroy());
    database.on('error', () => {}).on('close', () => client.destroy());
  });
  onTestFinished(() => void server.close());
  url.port = String(await listenOnLoopback(server));
  return { url: url.href, dropResponseTo: (statement: string) => (target = statement) };
}

test('a commit whose response is lost neither loses a job nor runs it twice', async () => {
  const relay = await startRelay(await postgres.createDatabase());
  const gates = new Gates();
  const s = await startService({ skills: gates.skill('gated'), settings: { databaseUrl: relay.url } });
  onTestFinished(() => s.close());
  const [accepted, keyed, claimed, finished] = [1, 2, 3, 4].map(() => gates.gate().open());

  relay.dropResponseTo('insert into "jobs"');
  const asyncKey = { ...ASYNC, 'idempotency-key': 'job' };
  const refused = await s.invoke('gated', accepted.input, asyncKey);
  expect(refused.error.code).toBe('UNAVAILABLE');
  expect(await submit(s, 'gated', accepted.input, asyncKey)).toBe(refused.id);
  expect((await resultOf(s, refused.id)).status).toBe('succeeded');

  relay.dropResponseTo('insert into "jobs"');
  expect((await s.invoke('gated', keyed.input, { 'idempotency-key': 'call' })).error.code).toBe(
    'UNAVAILABLE',
  );
  expect((await s.invoke('gated', keyed.input, { 'idempotency-key': 'call' })).success).toBe(true);

  for (const [statement, gate] of [
    ['update "jobs" set "status"', claimed],
    ['with ending', finished],
  ] as const) {
    relay.dropResponseTo(statement);
    expect((await resultOf(s, await submit(s, 'gated', gate.input))).status).toBe('succeeded');
  }
  expect([accepted, keyed, claimed, finished].map((gate) => gate.starts())).toEqual([1, 1, 1, 1]);
  expect((await s.admin('GET', '/metrics')).body).toContain(
    'skillhost_store_faults_total{cause="cut_off"} 4',
  );
});
