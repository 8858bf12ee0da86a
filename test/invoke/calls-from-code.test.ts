import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

const CODE = {
  node: {
    relay: `export async function run({ ref, input, catches }, ctx) {
      try { return await ctx.invoke(ref, input); }
      catch (error) { if (catches) return { caught: error.code }; throw error; }
    }`,
    count: `export const run = async ({ n }, ctx) => n === 0 ? 0 : 1 + await ctx.invoke('count_node', { n: n - 1 });`,
    fan: `export const run = (_, ctx) => Promise.all([1, 2, 3].map((n) => ctx.invoke('double', { n })));`,
  },
  python: {
    relay: `from skillhost import SkillError
def run(ctx, ref, input, catches=False):
    try:
        return ctx.invoke(ref, input)
    except SkillError as error:
        if catches:
            return {"caught": error.code}
        raise`,
    count: `def run(n, ctx):\n    return 0 if n == 0 else 1 + ctx.invoke("count_python", {"n": n - 1})`,
    fan: `import asyncio
async def run(ctx):
    return await asyncio.gather(*(ctx.ainvoke("double", {"n": n}) for n in (1, 2, 3)))`,
  },
};

let s: TestService;

beforeAll(async () => {
  const callers = Object.entries(CODE).flatMap(([language, code]) =>
    Object.entries(code).map(([name, source]) =>
      codeSkill(
        `${name}_${language}`,
        source,
        `timeout: 50s\npermissions: {skills: [double, broken, count_${language}]}`,
      ),
    ),
  );
  s = await startService({
    settings: { maxWorkers: 2 },
    skills: Object.assign(
      {
        ...codeSkill(
          'double',
          'def run(n, ctx):\n    return {"n": n * 2, **ctx.context}',
          'internal: true\nparameters: {properties: {n: {type: integer}}}',
        ),
        ...codeSkill('broken', 'export function run() { throw new Error("out of stock"); }'),
        ...codeSkill('other', 'export const run = () => 1;'),
      },
      ...callers,
    ),
  });
});
afterAll(() => s.close());

test('an internal skill is invisible to callers', async () => {
  expect((await s.invoke('double', { n: 1 })).error.code).toBe('SKILL_NOT_FOUND');
  for (const path of ['/v1/skills/double', '/v1/skills/double/versions'])
    expect((await s.request('GET', path)).status).toBe(404);
  expect((await s.request('POST', '/v1/skills/double/extract', { text: 'n: 1' })).status).toBe(404);
  for (const path of ['/v1/skills', '/v1/tools?format=openai', '/v1/prompt', '/openapi.json']) {
    const listing = JSON.stringify((await s.request('GET', path)).body);
    expect(listing).toContain('The other skill');
    expect(listing).not.toContain('The double skill');
  }
});

describe.each(Object.keys(CODE))('ctx.invoke in %s', (language) => {
  const relay = (input: object, headers?: Record<string, string>) =>
    s.invoke(`relay_${language}`, input, headers);

  test('returns the data, with integers exact and the context inherited', async () => {
    const result = await relay(
      { ref: 'double', input: { n: 2026010100000000001n } },
      { 'x-skill-context': '{"user":7}' },
    );
    expect(result.data).toEqual({ n: 4052020200000000002n, user: 7 });
  });

  test('takes the input as JSON text too', async () => {
    expect((await relay({ ref: 'double', input: '{"n": 2026010100000000001}' })).data).toEqual({
      n: 4052020200000000002n,
    });
    expect((await relay({ ref: 'double', input: '{"n": 1' })).error.cause.code).toBe('INVALID_PARAMS');
  });

  test('is limited to permissions.skills', async () => {
    const { error } = await relay({ ref: 'other', input: {} });
    expect(error).toMatchObject({
      code: 'PERMISSION_DENIED',
      message: expect.stringContaining('permissions.skills'),
    });
  });

  test("throws the sub-skill's error, and does not repair the input", async () => {
    expect((await relay({ ref: 'double', input: { n: '2' }, catches: true })).data).toEqual({
      caught: 'INVALID_PARAMS',
    });
  });

  test('reports an uncaught failure with its cause', async () => {
    const { error } = await relay({ ref: 'broken', input: {} });
    expect(error).toMatchObject({ code: 'SUB_SKILL_FAILED', step: 'broken', cause: { code: 'EXEC_FAILED' } });
  });

  test('does not deadlock when the callers fill the pool', async () => {
    const results = await Promise.all([1, 2, 3, 4].map(() => s.invoke(`fan_${language}`)));
    for (const { data } of results) expect(data).toEqual([{ n: 2 }, { n: 4 }, { n: 6 }]);
  });

  test('may recurse, to a limit', async () => {
    expect((await s.invoke(`count_${language}`, { n: 3 })).data).toBe(3);
    const { error } = await s.invoke(`count_${language}`, { n: 100 });
    expect(error.message).toContain('to a depth of');
  });
});
