import { afterAll, beforeAll, expect, test } from 'vitest';
import { parseJson } from '../../src/core/json.ts';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

// Large values are forwarded as their original bytes. That optimization must not change any result.
const pad = JSON.stringify('订单 "quoted" \\ é😀,}]'.repeat(20_000));
const defaults = `input_schema: {properties: {pad: {}, n: {type: integer}, in: {default: 1}}}
output_schema: {properties: {out: {default: 2}}}`;

let s: TestService;
beforeAll(async () => {
  s = await startService({
    skills: {
      ...codeSkill('node', 'export const run = (input) => input;'),
      ...codeSkill('python', 'def run(**input):\n    return {**input, "whole": isinstance(input["n"], int)}'),
      ...codeSkill('filled', 'export const run = (input) => input;', defaults),
    },
  });
});
afterAll(() => s.close());

const dataOf = async (id: string, input: string) =>
  (await s.request('POST', `/v1/skills/${id}/invoke`, `\ufeff{"context":{"input":"é"},"input":${input}}`))
    .body.data;

test.each([
  `{"pad":${pad},"n":2026010100000000001}`,
  `{"pad":${pad},"n":7.0}`,
  `{"pad":${pad},"n":7e2}`,
  `{\r\n  "pad": ${pad},\r\n  "n": 7\r\n}`,
])('a large input arrives and returns as a small one would (%#)', async (input) => {
  const value = parseJson(input) as object;
  expect(await dataOf('node', input)).toEqual(value);
  expect(await dataOf('python', input)).toEqual({ ...value, whole: true });
});

test('defaults and repairs apply to large values', async () => {
  const expected = { pad: JSON.parse(pad), n: 7, in: 1, out: 2 };
  expect(await dataOf('filled', `{"pad":${pad},"n":7}`)).toEqual(expected);
  expect(await dataOf('filled', `{"pad":${pad},"n":"7","in":1}`)).toEqual(expected);
});
