import { pino } from 'pino';
import { Registry } from 'prom-client';
import { afterAll, beforeEach, expect, test } from 'vitest';
import { Router } from '../../src/search/router.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { type ModelRequest, startModelServer } from '../support/model-server.ts';
import { searchable } from './catalog.ts';

const server = await startModelServer();
afterAll(() => server.close());

const skills = [
  searchable('invoice', 'Creates an invoice. Not for lullabies.'),
  searchable('lullaby', 'Sings a lullaby.', { negativeKeywords: ['loud'] }),
  searchable('weather', 'Gives the forecast.'),
];
const SLEEPLESS = 'the little one is restless';

// As with real models, even unrelated texts have a high similarity.
const axes = [/invoice/, /lullab|restless/, /forecast/, /^/, /^/];
const embed = ({ body }: ModelRequest, extra: number[] = []) => ({
  vectors: body.input.map((text: string) => [...axes.map((axis) => Number(axis.test(text))), ...extra]),
});
const sent = () => server.requests.flatMap(({ body }) => body.input);
beforeEach(() => server.script(embed));

function routerIn(dataDir = tempFolder(), env = {}) {
  return new Router({
    env: {
      SKILLHOST_EMBEDDINGS_URL: server.url,
      SKILLHOST_EMBEDDINGS_MODEL: 'small',
      SKILLHOST_EMBEDDINGS_KEY: 'sk-e',
      ...env,
    },
    dataDir,
    telemetry: { log: pino({ level: 'silent' }), metrics: new Registry() },
  });
}

test('finds a skill that shares no word with the request', async () => {
  expect(await routerIn().route({ skills }, SLEEPLESS)).toEqual({
    matches: [
      {
        id: 'lullaby',
        version: '1.0.0',
        score: expect.any(Number),
        reason: expect.stringContaining('meaning'),
      },
    ],
    confident: true,
  });
  expect(server.requests[0]).toMatchObject({
    path: '/v1/embeddings',
    headers: { authorization: 'Bearer sk-e' },
    body: { model: 'small' },
  });
  expect(sent().join()).not.toContain('Not for');
});

test('keyword rules still apply, and a request that is similar to no skill is not confident', async () => {
  const router = routerIn();
  expect((await router.route({ skills }, `${SLEEPLESS} and loud`)).matches).toEqual([]);
  expect((await router.route({ skills }, 'volcanoes')).confident).toBe(false);
});

test('a skill is embedded once for each digest and model, across requests and restarts', async () => {
  const dataDir = tempFolder();
  const router = routerIn(dataDir);
  await Promise.all([router.route({ skills }, 'one'), router.route({ skills }, 'two')]);
  expect(sent()).toHaveLength(2 + skills.length);

  server.script(embed);
  const edited = skills.with(2, searchable('weather', 'Gives a new forecast.', { digest: 'edited' }));
  expect((await routerIn(dataDir).route({ skills: edited }, SLEEPLESS)).matches[0]?.id).toBe('lullaby');
  expect(sent()).toEqual([SLEEPLESS, 'weather\nGives a new forecast.']);

  server.script(embed);
  await routerIn(dataDir, { SKILLHOST_EMBEDDINGS_MODEL: 'large' }).route({ skills }, 'one');
  expect(sent()).toHaveLength(1 + skills.length);
});

test('cached vectors of a different length are fetched again', async () => {
  const router = routerIn();
  await router.route({ skills }, 'one');
  server.script((request) => embed(request, [0, 0]));
  expect((await router.route({ skills }, SLEEPLESS)).matches[0]?.id).toBe('lullaby');
});

test('works when the cache cannot be written', async () => {
  const router = routerIn(writeFiles(tempFolder(), { cache: 'a file' }));
  expect((await router.route({ skills }, SLEEPLESS)).matches[0]?.id).toBe('lullaby');
});

test.each([
  ['fails', [{ status: 500 }]],
  ['fails for the skills', [embed, { status: 429 }]],
  ['returns an invalid response', ['hello']],
  ['returns too few vectors', [{ vectors: [[1]] }]],
])('falls back with a notice when the endpoint %s, and recovers', async (_how, replies) => {
  const router = routerIn();
  server.script(...replies);
  expect(await router.route({ skills }, 'an invoice')).toMatchObject({
    matches: [{ id: 'invoice' }],
    confident: true,
    notice: expect.stringContaining('Embeddings are unavailable'),
  });
  server.script(embed);
  expect(await router.route({ skills }, SLEEPLESS)).not.toHaveProperty('notice');
});

test('after one timeout, an unresponsive endpoint is skipped', async () => {
  const router = routerIn();
  server.script({ hang: true });
  expect((await router.route({ skills }, 'an invoice')).notice).toContain('did not respond');
  server.script(embed);
  expect((await router.route({ skills }, 'an invoice')).notice).toContain('did not respond');
  expect(server.requests).toEqual([]);
});
