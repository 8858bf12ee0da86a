import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type Backend, startBackend } from '../support/backend.ts';
import { startService, type TestService } from '../support/service.ts';
import { outcomesOf, stepSkills, workflow } from './workflow-support.ts';

let s: TestService;
let backend: Backend;
let flows = 0;

beforeAll(async () => {
  backend = await startBackend();
  s = await startService({ skills: stepSkills(backend) });
});
afterAll(async () => {
  await s.close();
  backend.close();
});

async function define(yaml: string): Promise<string> {
  const id = `flow${++flows}`;
  await s.write(workflow(id, yaml));
  return id;
}
const runWorkflow = async (yaml: string, input: unknown = {}) => s.invoke(await define(yaml), input);

describe('values', () => {
  test('keep their types from step to step, and the result lists the steps', async () => {
    const input = { n: 2026010100000000001n, text: '{{request.n}}' };
    const result = await runWorkflow(
      `
steps:
- {skill: double, inputs: {n: "{{request.n}}"}}
- skill: echo@^1
  inputs: {n: "{{steps.double.output.doubled}}", text: "{{request.text}}!", note: "{{request.note}}"}`,
      input,
    );
    expect(result.data).toEqual({ n: 4052020200000000002n, text: '{{request.n}}!' });
    expect(result.steps).toEqual([
      {
        id: 'double',
        skill: 'double',
        version: '0.0.0',
        outcome: 'succeeded',
        execution_ms: expect.any(Number),
      },
      { id: 'echo', skill: 'echo', version: '1.2.0', outcome: 'succeeded', execution_ms: expect.any(Number) },
    ]);
  });

  test("a field missing from a step's output is omitted only if the step's schema declares it", async () => {
    const inner = await define(`
output_schema: {type: object, properties: {coupon: {type: string}}}
steps: [echo]`);
    const using = (field: string) =>
      runWorkflow(
        `steps: [{id: a, skill: ${inner}}, {skill: echo, inputs: {x: "{{steps.a.output.${field}}}"}}]`,
      );
    expect((await using('coupon')).data).toEqual({});
    expect((await using('cupon')).error.message).toContain('cupon}} refers to a missing field');
  });

  test('are never repaired between steps', async () => {
    const { error } = await runWorkflow('steps: [{skill: double, inputs: {n: "2"}}]');
    expect(error).toMatchObject({
      step: 'double',
      action: 'fix_and_retry',
      cause: { code: 'INVALID_PARAMS' },
    });
  });

  test("a trigger takes the caller's input, and its output is filled in by name", async () => {
    const id = await define('trigger_skill: parse\nsteps: [double]');
    expect((await s.invoke(id, { text: 'abc' })).data).toEqual({ doubled: 6 });
    expect((await s.invoke(id, {})).error.code).toBe('INVALID_PARAMS');
  });

  test('an argument with two different undeclared sources fails as ambiguous', async () => {
    const id = await define('steps: [{skill: echo, inputs: {n: 1}}, double]');
    expect((await s.invoke(id, { n: 1 })).data).toEqual({ doubled: 2 });
    expect((await s.invoke(id, { n: 5 })).error.message).toContain('"n" is ambiguous');
  });

  test("an internal step gets the caller's context", async () => {
    const id = await define('steps: [context]');
    expect((await s.invoke(id, {}, { 'x-skill-context': '{"user":7}' })).data).toEqual({ user: 7 });
  });
});

describe('a skipped step', () => {
  const steps = `
steps:
- {skill: echo, inputs: {first: true}}
- {skill: double, when: {value: "{{request.n}}", not_equals: 0}}`;

  test('makes the result the output of the last step that ran', async () => {
    const result = await runWorkflow(steps, { n: 0 });
    expect(result.data).toEqual({ first: true });
    expect(outcomesOf(result)).toEqual(['echo succeeded', 'double skipped']);
  });

  test('can be written with `if`, on a step or a group', async () => {
    const id = await define(`
steps:
- {skill: echo, if: {value: "{{request.n}}", at_most: 2026010100000000001}}
- {steps: [double], if: {value: "{{request.n}}", greater_than: 2026010100000000001}}`);
    const result = await s.invoke(id, { n: 2026010100000000002n });
    expect(outcomesOf(result)).toEqual(['echo skipped', 'double succeeded']);
  });

  test('is an error for a template with no default', async () => {
    const { error } = await runWorkflow(
      `${steps}\n- {id: b, skill: echo, inputs: {x: "{{steps.double.output}}"}}`,
      { n: 0 },
    );
    expect(error).toMatchObject({ code: 'SUB_SKILL_FAILED', step: 'b' });
    expect(error.message).toContain('step "double", which was skipped');
  });

  test('is named when an argument cannot be filled', async () => {
    const { error } = await runWorkflow(`${steps}\n- parse`, { n: 0 });
    expect(error.message).toContain('"text"; step "double" was skipped');
  });

  test('makes a template use its default', async () => {
    expect(await runWorkflow(`${steps}\noutput: "{{steps.double.output ?? null}}"`, { n: 0 })).toMatchObject({
      data: null,
    });
  });
});

describe('for_each', () => {
  test('keeps the order, fills from the item, and omits the items that do not match `when`', async () => {
    const id = await define(
      'steps: [{skill: double, for_each: "{{request.list}}", when: {value: "{{item.n}}", not_equals: 2}}]',
    );
    const result = await s.invoke(id, { list: [{ n: 3 }, { n: 2 }, { n: 1 }] });
    expect(result.data).toEqual([{ doubled: 6 }, { doubled: 2 }]);
    expect(result.steps.map((step: any) => step.index)).toEqual([0, 2]);
    expect((await s.invoke(id, { list: [] })).data).toEqual([]);
    expect((await s.invoke(id, { list: 'abc' })).error.message).toContain('needs a list');
    expect((await s.invoke(id, { list: Array(1001).fill({ n: 1 }) })).error.cause.code).toBe(
      'RESOURCE_EXCEEDED',
    );
  });

  test('runs no more than `concurrency` at a time, and starts none after a failure', async () => {
    const result = runWorkflow(`
steps:
- skill: visit
  concurrency: 2
  inputs: "{{item}}"
  for_each: [{path: /hold/slow}, {path: /hold/bad, then: refuse}, {path: /count/never}]`);
    await Promise.all([backend.reached('slow'), backend.reached('bad')]);
    backend.release('bad');
    expect(outcomesOf(await result)).toEqual(['visit cancelled', 'visit failed']);
    expect((await result).error.message).toBe('Step "visit" (item 1) failed: declined');
    expect(backend.hits('never')).toBe(0);
  });

  test('has a default timeout that covers every item', async () => {
    const timeoutOf = async (items: string) =>
      (await s.request('GET', `/v1/skills/${await define(`steps: [{skill: echo, for_each: ${items}}]`)}`))
        .body.timeout_ms;
    expect(await timeoutOf('[1, 2, 3]')).toBe(3 * 10_000);
    expect(await timeoutOf('"{{request.list}}"')).toBe(1000 * 10_000);
  });

  test('limits the total size of the collected outputs', async () => {
    const yaml = `steps: [{skill: echo, inputs: "{{request}}", for_each: [${Array(70).fill(0)}]}]`;
    expect((await runWorkflow(yaml, { text: 'x'.repeat(500_000) })).error.cause.code).toBe(
      'RESOURCE_EXCEEDED',
    );
  });
});

describe('a failure', () => {
  test('names the step and its cause, and returns no data', async () => {
    const id = await define('steps: [{skill: echo, inputs: {}}, broken, double]');
    const { status, body } = await s.request('POST', `/v1/skills/${id}/invoke`, { input: { n: 1 } });
    expect(status).toBe(424);
    expect(body).not.toHaveProperty('data');
    expect(body.error).toEqual({
      code: 'SUB_SKILL_FAILED',
      action: 'try_another_way',
      message: expect.stringContaining('out of stock'),
      step: 'broken',
      cause: expect.objectContaining({ code: 'EXEC_FAILED' }),
    });
    expect(outcomesOf(body)).toEqual(['echo succeeded', 'broken failed']);
  });

  test('cancels the parallel steps that are still running', async () => {
    const result = runWorkflow(`
steps:
- parallel:
  - steps: [{id: a, skill: visit, inputs: {path: /hold/a}}, echo]
  - {id: b, skill: visit, inputs: {path: /hold/b, then: refuse}}`);
    await Promise.all([backend.reached('a'), backend.reached('b')]);
    backend.release('b');
    expect(outcomesOf(await result)).toEqual(['a cancelled', 'b failed']);
  });

  test('runs the fallback, uses its output for the step, and is counted', async () => {
    const id = await define(
      'steps: [{skill: broken, inputs: {n: 4}, fallback: double}]\noutput: "{{steps.broken.output}}"',
    );
    const result = await s.invoke(id);
    expect(result.data).toEqual({ doubled: 8 });
    expect(result.steps).toMatchObject([
      { code: 'EXEC_FAILED' },
      { skill: 'double', fallback_for: 'broken' },
    ]);
    expect((await s.admin('GET', '/metrics')).body).toContain(
      `skillhost_fallbacks_total{skill="${id}",step="broken"} 1`,
    );
  });

  test("at the workflow's deadline is a TIMEOUT, with no fallback", async () => {
    const result = await runWorkflow(
      'timeout: 300ms\nsteps: [{skill: visit, inputs: {path: /hold/late}, fallback: echo}]',
    );
    expect(result.error).toMatchObject({ code: 'TIMEOUT', action: 'retry_later' });
    expect(outcomesOf(result)).toEqual(['visit cancelled']);
  });

  test('caused by a client disconnect cancels the steps', async () => {
    const id = await define('timeout: 5m\nsteps: [{skill: visit, inputs: {path: /hold/left}}, echo]');
    const outcome = new Promise((resolve) =>
      s.service.pipeline.observe(({ outcome }) => void (outcome.skill === id && resolve(outcome))),
    );
    const request = s.http.post(`/v1/skills/${id}/invoke`).send({ input: {} });
    request.end(() => {});
    await backend.reached('left');
    request.abort();
    expect(await outcome).toMatchObject({ error: { code: 'CANCELLED' }, steps: [{ outcome: 'cancelled' }] });
  });
});

describe('effects', () => {
  const unknown = { outcome_unknown: true, action: 'tell_user' };
  const pay = '{skill: pay, inputs: {path: /count/paid}}';

  test('a later failing step, or a rejected output, makes the outcome unknown', async () => {
    expect((await runWorkflow(`steps: [${pay}, broken]`)).error).toMatchObject({
      step: 'broken',
      ...unknown,
    });
    const { error } = await runWorkflow(`output_schema: {type: string}\nsteps: [${pay}]`);
    expect(error).toMatchObject({ code: 'INVALID_OUTPUT', ...unknown });
  });

  test.each([
    ['had not started', `[broken, ${pay}]`],
    ['is idempotent', '[{skill: put, inputs: {path: /count/put}}, broken]'],
  ])('the outcome is known when the step %s', async (_name, steps) => {
    const { error } = await runWorkflow(`steps: ${steps}`);
    expect(error).toMatchObject({ code: 'SUB_SKILL_FAILED', action: 'try_another_way' });
    expect(error).not.toHaveProperty('outcome_unknown');
  });

  test('no fallback runs after a step that had effects and returned an invalid result', async () => {
    const { error } = await runWorkflow(
      'steps: [{skill: garbled_pay, inputs: {path: /count/garbled}, fallback: pay}]',
    );
    expect(error).toMatchObject({ ...unknown, cause: { code: 'INVALID_OUTPUT' } });
    expect(backend.hits('garbled')).toBe(1);
  });

  test('no fallback runs after an unknown outcome', async () => {
    const result = await runWorkflow(
      'steps: [{skill: pay, inputs: {path: /count/once, then: crash}, fallback: put}]',
    );
    expect(result.error).toMatchObject({ ...unknown, cause: { code: 'UNEXPECTED_ERROR', ...unknown } });
    expect(backend.hits('once')).toBe(1);
  });
});
