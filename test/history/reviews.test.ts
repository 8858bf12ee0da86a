import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Call, LOCAL_CALLER } from '../../src/core/call.ts';
import { sqlite } from '../db/backend.ts';
import { labelSkill } from '../llm/support.ts';
import { runCli } from '../support/cli.ts';
import { type ModelServer, startModelServer } from '../support/model-server.ts';
import { startService, type TestService } from '../support/service.ts';
import { reviewStoreSuite } from './review-store-suite.ts';

const input = { text: 'a late parcel' };

let s: TestService;
let model: ModelServer;

beforeAll(async () => {
  model = await startModelServer('{"label": "banana"}');
  s = await startService({
    env: model.env,
    skills: {
      ...labelSkill('label'),
      ...labelSkill('tested'),
      ...labelSkill('private', 'record: false'),
      ...labelSkill('inner', 'internal: true'),
      'outer/workflow.yaml': 'steps: [inner]',
      'private_outer/workflow.yaml': 'record: false\nsteps: [inner]',
    },
  });
});
afterAll(() => Promise.all([s.close(), model.close()]));

async function failing(ref: string) {
  const { id } = await s.invoke(ref, input);
  const { reviews } = (await s.admin('GET', '/v1/reviews')).body;
  return reviews.find((review: any) => review.invocation_id === id);
}

const review = (...args: string[]) => runCli(['review', ...args, '--url', s.url]);

reviewStoreSuite(sqlite);

test('an invalid answer is listed, resolved and exported as a case that passes', async () => {
  const item = await failing('label');
  expect(item).toMatchObject({ skill: 'label', status: 'open', input, answer: '{"label": "banana"}' });
  expect((await review()).stdout).toMatch(new RegExp(`${item.id}.*label@0.0.0.*banana is not in the text`));
  expect((await s.admin('GET', `/v1/reviews/${item.id}/case`)).status).toBe(409);

  const wrong = await review('resolve', item.id, '--output', '{"label": "apple"}');
  expect(wrong).toMatchObject({ code: 1, stderr: expect.stringContaining('apple is not in the text') });
  expect((await review('resolve', item.id, '--output', '{"label": "parcel"}')).code).toBe(0);

  const exported = (await review('export', item.id)).stdout;
  expect(JSON.parse(exported)).toEqual({ name: expect.any(String), input, output: { label: 'parcel' } });
  await s.write({ 'label/tests/cases.json': `[${exported}]` });
  const corrected = await startModelServer('{"label": "parcel"}');
  onTestFinished(() => corrected.close());
  const tested = await runCli(['test', 'label', '--skills', s.skillsDir], { env: corrected.env });
  expect(tested).toMatchObject({ code: 0, stdout: expect.stringContaining('1 passed') });
  expect((await s.admin('GET', '/v1/reviews?status=resolved')).body.reviews).toMatchObject([{ id: item.id }]);
});

test('a review can be closed only once and only by the admin, and this is audited', async () => {
  const [first, second] = [await failing('outer'), await failing('outer')];
  expect((await s.request('GET', '/v1/reviews')).status).toBe(401);
  expect((await s.request('POST', `/v1/reviews/${first.id}/dismiss`)).status).toBe(401);
  expect((await review('dismiss', first.id)).stdout).toContain('dismissed');
  expect((await s.admin('POST', `/v1/reviews/${first.id}/dismiss`)).status).toBe(409);
  expect((await s.admin('POST', '/v1/reviews/rev_0/dismiss')).status).toBe(404);
  expect(
    (await s.admin('POST', `/v1/reviews/${second.id}/resolve`, { output: { label: 'late' } })).status,
  ).toBe(200);
  const audit = JSON.stringify((await s.admin('GET', '/v1/audit')).body);
  expect(audit).toContain(`"action":"review.dismiss","subject":"${first.id}"`);
  expect(audit).toContain(`"action":"review.resolve","subject":"${second.id}"`);
});

test.each(['private', 'private_outer'])(
  'a review of %s stores no data and cannot be resolved',
  async (ref) => {
    const item = await failing(ref);
    expect(item.omitted).toBe('not_recorded');
    expect(JSON.stringify(item)).not.toMatch(/parcel|banana/);
    expect(
      (await s.admin('POST', `/v1/reviews/${item.id}/resolve`, { output: { label: 'late' } })).status,
    ).toBe(409);
  },
);

test.each(['test', 'shadow', 'replay'] as const)('a %s call creates no review', async (purpose) => {
  const call = new Call({ caller: LOCAL_CALLER, purpose });
  const outcome = await s.service.pipeline.invoke({
    call,
    target: 'tested',
    arguments: { source: 'program', value: input },
  });
  expect(outcome).toMatchObject({ error: { code: 'INVALID_OUTPUT' } });
  expect((await s.admin('GET', '/v1/reviews?skill=tested')).body.reviews).toEqual([]);
});
