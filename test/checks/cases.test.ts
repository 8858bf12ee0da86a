import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, inject, test } from 'vitest';
import { runCases, type TestRun } from '../../src/checks/test.ts';
import { stringifyJson } from '../../src/core/json.ts';
import { codeSkill, type Files, tempFolder } from '../support/files.ts';
import { startService } from '../support/service.ts';

/** Each case's name starts with its expected status. */
const withCases = (id: string, cases: object[]): Files => ({
  [`${id}/tests/cases.json`]: stringifyJson(cases),
});
const outside = tempFolder();
const URL = 'https://api.example.com/rate';

const s = await startService({
  skills: {
    ...codeSkill(
      'echo',
      'export function run(input, ctx) { if (input.fail) { console.log("about to fail"); throw new Error("no"); } return { ...input, ...ctx.context }; }',
      'routing_keywords: [repeat]\nparameters: {type: object, properties: {n: {type: integer}}, additionalProperties: true}',
    ),
    ...withCases('echo', [
      { name: 'passed: exact', input: { n: 2026010100000000001n }, output: { n: 2026010100000000001n } },
      { name: 'failed: last digit', input: { n: 2026010100000000001n }, output: { n: 2026010100000000002n } },
      { name: 'failed: one key more', input: { a: 1, b: 2 }, output: { a: 1 } },
      { name: 'failed: null is expected', input: {}, output: null },
      { name: 'passed: subset', input: { a: 1, b: 2 }, contains: { a: 1 } },
      { name: 'failed: subset', input: { a: 1 }, contains: { a: 2 } },
      { name: 'passed: repaired', input: "{'n': '4'}", output: { n: 4 } },
      { name: 'passed: context', input: {}, context: { user: 'ann' }, output: { user: 'ann' } },
      { name: 'passed: error', input: { n: 'x' }, error: 'INVALID_PARAMS' },
      { name: 'failed: another error', input: { fail: true }, error: 'TIMEOUT' },
      { name: 'failed: no error', input: {}, error: 'EXEC_FAILED' },
      { name: 'passed: any valid result', input: {} },
      { name: 'failed: no result', input: { fail: true } },
      { name: 'passed: routed here', request: 'repeat this' },
      { name: 'failed: routed elsewhere', request: 'a poem', input: {} },
    ]),
    'echo/examples/one.json':
      '\uFEFF{\r\n"name": "passed: example", "input": {"a": "é"}, "output": {"a": "é"}}',

    ...codeSkill(
      'caller',
      'export const run = (input, ctx) => ctx.invoke("echo", input);',
      'permissions: {skills: [echo]}',
    ),
    ...withCases('caller', [
      { name: 'passed: real', input: { a: 1 }, output: { a: 1 } },
      { name: 'passed: data', input: {}, stubs: { skills: { echo: { b: 2 } } }, output: { b: 2 } },
      {
        name: 'passed: wrapped',
        input: {},
        stubs: { skills: { echo: { output: { error: 1 } } } },
        output: { error: 1 },
      },
    ]),

    'flow/workflow.yaml': 'steps:\n  - {skill: echo, inputs: {}}\n',
    ...withCases(
      'flow',
      [
        { error: 'SOLD_OUT' },
        { error: { code: 'SOLD_OUT' } },
        { success: false, error_code: 'SOLD_OUT' },
      ].map((echo) => ({
        name: 'passed: a step fails',
        input: {},
        stubs: { skills: { echo } },
        error: 'SUB_SKILL_FAILED',
        contains: { step: 'echo', cause: { code: 'SOLD_OUT' } },
      })),
    ),

    ...codeSkill(
      'rates',
      `export async function run() { const r = await fetch("${URL}?of=eur"); if (!r.ok) throw new Error("down"); return r.json(); }`,
      'permissions: {network: [api.example.com]}\nretry: {attempts: 2, backoff: 1ms}',
    ),
    ...withCases('rates', [
      {
        name: 'passed: by URL',
        input: {},
        stubs: { fetch: { [URL]: { json: { n: 1 } } } },
        output: { n: 1 },
      },
      { name: 'passed: by prefix', input: {}, stubs: { fetch: { '*': [0], 'GET /ra*': [1] } }, output: [1] },
      {
        name: 'passed: a list',
        input: {},
        stubs: { fetch: [{ url: `${URL}?of=eur`, body: '2' }] },
        output: 2,
      },
      { name: 'passed: a status', input: {}, stubs: { fetch: { status: 503 } }, error: 'EXEC_FAILED' },
      { name: 'passed: retried', input: {}, stubs: { fetch: [{ error: 'reset' }, { json: 3 }] }, output: 3 },
      {
        name: 'failed: not stubbed',
        input: {},
        stubs: { fetch: { [`POST ${URL}`]: {} } },
        error: 'EXEC_FAILED',
      },
    ]),

    ...codeSkill(
      'reader',
      'import fs from "node:fs"; export const run = () => fs.readFileSync("a.txt", "utf8");',
    ),
    ...withCases('reader', [
      { name: 'passed: text', input: {}, files: { 'a.txt': 'hi' }, output: 'hi' },
      { name: 'passed: bytes', input: {}, files: { 'a.txt': { base64: 'aGk=' } }, output: 'hi' },
      { name: 'failed: neither', input: {}, files: { 'a.txt': 1 }, error: 'INVALID_PARAMS' },
    ]),

    'poem/skill.yaml':
      'description: Writes a poem.\noutput_schema: {type: object, properties: {text: {type: string}}, required: [text]}',
    'poem/validator.js': 'export const validate = ({ text }) => (text ? [] : ["empty"]);',
    'poem/examples/good.json': '{"name": "skipped: valid example", "input": {}, "output": {"text": "a"}}',
    'poem/examples/bad.json':
      '{"name": "failed: the validator rejects it", "input": {}, "output": {"text": ""}}',
    ...withCases('poem', [
      { name: 'skipped: no model', input: {} },
      { name: 'skipped: even if it expects that', input: {}, error: 'UNAVAILABLE' },
      { name: 'passed: stubbed', input: {}, stubs: { model: { text: 'a' } }, output: { text: 'a' } },
      {
        name: 'passed: second try',
        input: {},
        stubs: { model: ['oops', '{"text": "b"}'] },
        output: { text: 'b' },
      },
      { name: 'passed: never valid', input: {}, stubs: { model: 'oops' }, error: 'INVALID_OUTPUT' },
    ]),
    'careful/workflow.yaml': 'steps:\n  - {skill: poem, inputs: {}, fallback: echo}\n',
    ...withCases('careful', [
      { name: 'passed: by its fallback', input: {}, output: {} },
      { name: 'skipped: only the model gives that', input: {}, contains: { text: 'a' } },
    ]),
    ...codeSkill(
      'asker',
      'export const run = (_, ctx) => ctx.model([{ role: "user", content: "Hi" }]).catch(() => "caught");',
      'permissions: {model: true}',
    ),
    ...withCases('asker', [
      { name: 'skipped: the error is caught', input: {} },
      { name: 'passed: stubbed', input: {}, stubs: { model: 'Hello there' }, contains: 'Hello' },
    ]),

    ...codeSkill(
      'writer',
      `import fs from "node:fs"; export function run({ dry }) { if (!dry) fs.writeFileSync("${outside}/note", "x"); return 1; }`,
      `permissions: {write: ["${outside}"]}`,
    ),
    ...withCases('writer', [
      { name: 'skipped: it writes', input: {}, output: 1 },
      { name: 'passed: it does not', input: { dry: true }, output: 1 },
      { name: 'failed: wrong output regardless of effects', input: { dry: true }, output: 2 },
    ]),
  },
});
afterAll(() => s.close());

async function run(id: string, more: Partial<TestRun> = {}) {
  const { registry, pipeline, router } = s.service;
  const catalog = registry.catalog.view;
  const invoke: TestRun['invoke'] = (request) => pipeline.invoke(request);
  const results = await runCases({
    skills: [catalog.resolve(id)],
    catalog,
    invoke,
    router,
    modelConfigured: false,
    ...more,
  });
  expect(results.length).toBeGreaterThan(1);
  expect(results.filter(({ name, status }) => !name.startsWith(status))).toEqual([]);
  return results;
}

test.each(['caller', 'flow', 'rates', 'reader', 'poem', 'careful', 'asker'])(
  'the cases of %s have the status that their names start with',
  (id) => run(id),
);

test('a failure shows the differences, the printed output and the routing result', async () => {
  const messages = Object.fromEntries((await run('echo')).map(({ name, message }) => [name, message]));
  expect(messages['failed: last digit']).toContain(
    'at /n\n  - expected 2026010100000000002\n  + received 2026010100000000001',
  );
  expect(messages['failed: no result']).toMatch(/EXEC_FAILED.*about to fail/s);
  expect(messages['failed: routed elsewhere']).toContain('Routing picks poem');
});

test.runIf(inject('canConfine'))(
  'with effects off, a case that needs them is skipped and does nothing',
  async () => {
    await run('writer', { effects: false });
    expect(existsSync(join(outside, 'note'))).toBe(false);
  },
);
