import { afterAll, beforeAll, expect, test } from 'vitest';
import { releaseStoreSuite, startReplicas } from '../releases/store-suite.ts';
import { API, tarGz, versioned } from '../releases/support.ts';
import { type Postgres, startPostgres } from '../support/postgres.ts';

let postgres: Postgres;
const backend = () => postgres.createDatabase();

beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres.close());

releaseStoreSuite(backend);

test('during a database outage calls continue and admin routes report it, and both recover afterwards', async () => {
  const [one, two] = await startReplicas(backend);
  await one.publish(versioned('x', '1.0.0'));
  const agent = await one.agent('a', { x: '1' });
  await two.get('/v1/agents');

  await postgres.stop('immediate');
  expect([await two.served('x'), await two.served('x', agent)]).toEqual(['1.0.0', '1.0.0']);
  expect((await two.invoke('x', '[', API)).error.code).toBe('INVALID_PARAMS');
  const responses = await Promise.all([
    one.upload(tarGz(versioned('x', '2.0.0'))),
    one.admin('DELETE', '/v1/agents/a'),
    one.admin('PUT', '/v1/skills/x/release', { stable: '1.0.0' }),
    ...['agents', 'packs', 'invocations', 'audit', 'skills/x/shadow'].map((path) =>
      two.admin('GET', `/v1/${path}`),
    ),
  ]);
  expect(responses.map(({ body }) => body.error.code)).toEqual(responses.map(() => 'UNAVAILABLE'));

  await postgres.start();
  await expect.poll(async () => (await one.admin('DELETE', '/v1/agents/a')).status).toBe(200);
  await expect.poll(() => two.served('x', agent)).toBe('UNAUTHORIZED');
});
