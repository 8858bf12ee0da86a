import { afterAll, beforeAll, expect, test } from 'vitest';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { labelSkill } from './support.ts';

let s: TestService;

beforeAll(async () => {
  const ask = codeSkill(
    'ask',
    'export const run = (_, ctx) => ctx.model("Hi");',
    'permissions: {model: true}',
  );
  s = await startService({ skills: { ...labelSkill('label'), ...ask } });
});
afterAll(() => s.close());

test.each(['label', 'ask'])('%s answers UNAVAILABLE, and names the setting', async (id) => {
  const result = await s.invoke(id, { text: 'a parcel' });
  expect(result.error).toMatchObject({
    code: 'UNAVAILABLE',
    message: expect.stringContaining('SKILLHOST_MODEL_URL'),
  });
  expect(result).not.toHaveProperty('attempts');
});

test('a model-backed skill is left out of tool lists', async () => {
  const { body } = await s.request('GET', '/v1/tools?format=anthropic');
  const names = body.tools.map((tool: any) => tool.name);
  expect(names).toContain('ask');
  expect(names).not.toContain('label');
});

test("describe and check let an agent's own model do the work", async () => {
  expect((await s.request('GET', '/v1/skills/label')).body.instructions).toContain('Pick one word');
  const check = async (label: string) =>
    (await s.request('POST', '/v1/skills/label/check', { input: { text: 'a parcel' }, output: { label } }))
      .body;
  expect(await check('parcel')).toEqual({ valid: true, issues: [] });
  expect(await check('banana')).toMatchObject({
    valid: false,
    issues: [{ received: 'banana is not in the text' }],
  });
});
