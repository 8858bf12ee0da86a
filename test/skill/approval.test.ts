import { expect, test } from 'vitest';
import { appliesToInput } from '../../src/skill/approval.ts';
import { problemsOf, skillOf } from './load.ts';

const manifest = (approval: string) => `description: Pays.\napproval: ${approval}`;

test.each([
  ['always', 'must be required'],
  ['{when: {value: "{{request.a}}", greater: 1}}', 'a condition needs'],
  ['{when: {value: "{{steps.a.output}}", equals: 1}}', 'only request and context'],
  ['{expires: 1y}', 'at most 30d'],
])('approval: %s does not load', async (approval, message) => {
  expect(await problemsOf(manifest(approval))).toEqual([expect.stringMatching(`:2 error: .*${message}`)]);
});

test.each([
  ['{value: "{{request.a}}", equals: x}', { a: 'y' }, false],
  ['{value: "{{request.a}}", equals: x}', {}, true],
  ['{value: "{{request.a ?? 0}}", at_least: 1}', {}, false],
  ['{value: "{{request.a}}", at_least: "{{context.limit}}"}', { a: 0 }, true],
  ['{value: "{{request.a}}", matches: ^x}', { a: ['x'] }, true],
  ['{value: "{{request.a}}", contains: 9}', { a: 99 }, true],
  ['[{value: "{{request.a}}", equals: x}, {value: "{{request.b}}", equals: x}]', { a: 'y' }, true],
])('whether the condition %s requires approval of %j: %s', async (when, input, required) => {
  const { approvals } = await skillOf(manifest(`{when: ${when}}`));
  expect(appliesToInput(approvals()[0]!, input, {})).toBe(required);
});
