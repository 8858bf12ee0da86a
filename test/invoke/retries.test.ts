import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type Backend, startBackend } from '../support/backend.ts';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

/** Each fetches `url`, and then fails in the named way until the backend's count reaches `until`. */
const CODE = {
  node: `import { SkillError } from 'skillhost';
    export async function run({ url, fail, until = 99 }, ctx) {
      const count = Number(await (await ctx.fetch(url)).text());
      if (!fail || count >= until) return count;
      if (fail === 'crash') process.exit(1);
      throw new SkillError('not now', fail === 'input' ? 'INVALID_PARAMS' : 'BUSY', fail !== 'business');
    }`,
  python: `import os
from skillhost import SkillError
def run(ctx, url, fail=None, until=99):
    count = int(ctx.fetch(url).text)
    if not fail or count >= until:
        return count
    if fail == "crash":
        os._exit(1)
    raise SkillError("not now", "INVALID_PARAMS" if fail == "input" else "BUSY", fail != "business")`,
};

let s: TestService;
let backend: Backend;
let calls = 0;

beforeAll(async () => {
  backend = await startBackend();
  const manifests = {
    reader: backend.reads,
    writer: backend.writes,
    idempotent: `idempotent: true\n${backend.writes}`,
    insistent: `retry: {attempts: 3, backoff: 10ms}\n${backend.writes}`,
    hurried: `timeout: 30s\nretry: {attempts: 3, backoff: 40s}\n${backend.reads}`,
  };
  const skills = Object.entries(CODE).flatMap(([language, code]) =>
    Object.entries(manifests).map(([kind, manifest]) => codeSkill(`${kind}_${language}`, code, manifest)),
  );
  const flow = {
    'flow/workflow.yaml': 'retry: {attempts: 3}\nsteps: [{skill: insistent_node, inputs: "{{request}}"}]',
  };
  s = await startService({ skills: Object.assign(flow, ...skills) });
});
afterAll(async () => {
  await s.close();
  backend.close();
});

async function call(id: string, route: 'count' | 'reset', input: object = {}) {
  const name = `call${++calls}`;
  const result = await s.invoke(id, { url: `${backend.url}/${route}/${name}`, ...input });
  return { ...result, runs: backend.hits(name) };
}

describe.concurrent.each(Object.keys(CODE))('in %s', (language) => {
  test('an error marked retryable is retried, up to `attempts`', async () => {
    const recovered = await call(`insistent_${language}`, 'count', { fail: 'retryable', until: 3 });
    expect(recovered).toMatchObject({ success: true, attempts: 3, runs: 3 });
    const exhausted = await call(`insistent_${language}`, 'count', { fail: 'retryable' });
    expect(exhausted).toMatchObject({ error: { code: 'BUSY' }, attempts: 3, runs: 3 });
  });

  test.each(['reader', 'writer', 'idempotent', 'insistent'])(
    'a network error is retried by the %s skill',
    async (kind) => {
      expect(await call(`${kind}_${language}`, 'reset')).toMatchObject({
        success: true,
        attempts: 2,
        runs: 2,
      });
    },
  );

  test.each(['business', 'input'])('a %s error is final', async (fail) => {
    expect(await call(`insistent_${language}`, 'count', { fail })).toMatchObject({ success: false, runs: 1 });
  });

  test('no retry follows a crash', async () => {
    const result = await call(`insistent_${language}`, 'count', { fail: 'crash' });
    expect(result).toMatchObject({ error: { code: 'UNEXPECTED_ERROR' }, runs: 1 });
  });

  test('there is no retry if the backoff would pass the deadline', async () => {
    const result = await call(`hurried_${language}`, 'count', { fail: 'retryable' });
    expect(result).toMatchObject({ error: { code: 'BUSY' }, runs: 1 });
  });
});

test("a workflow does not multiply its step's retries", async () => {
  expect(await call('flow', 'count', { fail: 'retryable' })).toMatchObject({
    error: { code: 'SUB_SKILL_FAILED' },
    runs: 3,
  });
  expect((await s.admin('GET', '/metrics')).body).toMatch(
    /^skillhost_retries_total\{.*insistent_node.*\} [1-9]/m,
  );
});
