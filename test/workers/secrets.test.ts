import { afterAll, beforeAll, expect, test } from 'vitest';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

const WANTS_INTEGER = '{type: object, properties: {n: {type: integer}}}';
let s: TestService;
beforeAll(async () => {
  s = await startService({
    env: { SHORT: 'zq7-short', LONG: `zq7-${'0123456789'.repeat(30)}` },
    skills: {
      ...codeSkill(
        'holder',
        `export function run({ name, pass }, ctx) {
          const value = { n: process.env[name] };
          return pass ? ctx.invoke('strict', value) : value;
        }`,
        `permissions: {env: [SHORT, LONG], skills: [strict]}\noutput_schema: ${WANTS_INTEGER}`,
      ),
      ...codeSkill('strict', 'export const run = () => 1;', `input_schema: ${WANTS_INTEGER}`),
    },
  });
});
afterAll(() => s.close());

test.each([
  ['SHORT', false, 'INVALID_OUTPUT'],
  ['LONG', false, 'INVALID_OUTPUT'],
  ['SHORT', true, 'SUB_SKILL_FAILED'],
  ['LONG', true, 'SUB_SKILL_FAILED'],
])(
  'a validation error does not quote the secret %s (passed to a sub-skill: %s)',
  async (name, pass, code) => {
    const { id, error } = await s.invoke('holder', { name, pass });
    await s.logged((line) => line.id === id);
    expect(error).toMatchObject({ code, message: expect.stringContaining('***') });
    expect(JSON.stringify([error, s.logs])).not.toContain('zq7-');
  },
);
