import { afterAll, beforeAll, expect, test } from 'vitest';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { workflow } from './workflow-support.ts';

const run = 'export const run = () => ({ sku: "A1", extra: 1 });';

const BROKEN: [id: string, yaml: string, line: number, message: string][] = [
  ['no_skill', 'steps:\n- skill: closed\n- skill: nowhere', 3, 'unknown skill "nowhere"'],
  ['no_version', 'steps:\n- skill: closed@^9', 2, 'unknown skill "closed@^9"'],
  ['no_fallback', 'steps:\n- skill: closed\n  fallback: nowhere', 3, 'unknown skill "nowhere"'],
  ['no_step', 'steps:\n- skill: closed\noutput: "{{steps.other.output}}"', 3, 'unknown step "other"'],
  [
    'later',
    'steps:\n- {skill: stock, inputs: {sku: "{{steps.closed.output.sku}}"}}\n- closed',
    2,
    'has not finished',
  ],
  [
    'sibling',
    'steps:\n- parallel:\n  - closed\n  - {skill: stock, inputs: "{{steps.closed.output}}"}',
    4,
    'has not finished',
  ],
  [
    'no_field',
    'steps:\n- closed\noutput:\n  a: "{{steps.closed.output.skew}}"',
    4,
    'cannot have the field "skew"; it has sku',
  ],
  [
    'no_inner',
    'steps:\n- closed\noutput: "{{steps.closed.output.box.depth}}"',
    3,
    'cannot have the field "box.depth"',
  ],
  ['scalar', 'steps:\n- closed\noutput: "{{steps.closed.output.sku.x}}"', 3, 'cannot have'],
  [
    'list',
    'steps:\n- {skill: closed, for_each: [1]}\noutput: "{{steps.closed.output.sku}}"',
    3,
    'cannot have',
  ],
  [
    'no_argument',
    'parameters: {properties: {a: {}}}\nsteps: [closed]\noutput: "{{request.b}}"',
    3,
    'request cannot have',
  ],
  [
    'two_sources',
    'steps:\n- closed\n- open\n- stock',
    4,
    '{{steps.closed.output.sku}} or {{steps.open.output.sku}}',
  ],
  ['no_source', 'parameters: {properties: {a: {}}}\nsteps:\n- stock', 3, 'requires "sku"'],
  ['itself', 'steps:\n- itself', 2, 'cycle: itself → itself'],
  ['ping', 'steps:\n- pong', 2, 'cycle: ping → pong → ping'],
  ['pong', 'trigger_skill: ping\nsteps: [closed]', 1, 'cycle: pong → ping → pong'],
  ['twice', 'steps:\n- closed\n- closed', 3, 'duplicate step id "closed"'],
  ['misspelt', 'steps:\n- skill: closed\n  wehn: {value: 1, equals: 2}', 3, 'did you mean "when"'],
  ['unquoted', 'steps:\n- skill: stock\n  inputs:\n    sku: {{request.sku}}', 4, 'quotes'],
  ['unclosed', 'steps: [closed]\noutput: "{{request.sku"', 2, 'never closed'],
  ['no_loop', 'steps: [closed]\noutput: "{{item}}"', 2, 'only in a step with for_each'],
  ['pattern', 'steps:\n- skill: closed\n  when: {value: a, matches: "(?=a)"}', 3, 'RE2'],
  [
    'long_pattern',
    `steps:\n- {skill: closed, when: {value: a, matches: ${'a'.repeat(1001)}}}`,
    2,
    'longer than',
  ],
  [
    'other_id',
    'trigger_skill: lookup\nsteps:\n- {id: a, skill: lookup, inputs: {order_id: 1}}\n- lookup',
    4,
    'ambiguous',
  ],
  ['no_operator', 'steps:\n- skill: closed\n  when: {value: a}', 3, 'one of equals'],
  ['wide', 'steps:\n- {skill: closed, for_each: [], concurrency: 65}', 2, 'from 1 to 64'],
  [
    'long',
    `steps:${Array.from({ length: 201 }, (_, n) => `\n- {id: s${n}, skill: closed}`).join('')}`,
    202,
    'at most 200',
  ],
];

let s: TestService;
let problems: any[];

beforeAll(async () => {
  s = await startService({
    skills: Object.assign(
      {
        ...codeSkill(
          'closed',
          run,
          `output_schema:
  type: object
  properties: {sku: {type: string}, box: {$ref: "#/$defs/box"}}
  additionalProperties: false
  $defs: {box: {type: object, properties: {width: {}}, additionalProperties: false}}`,
        ),
        ...codeSkill('open', run, 'output_schema: {type: object, properties: {sku: {type: string}}}'),
        ...codeSkill('stock', run, 'parameters: {properties: {sku: {type: string}}, required: [sku]}'),
        ...codeSkill(
          'lookup',
          'export const run = (input) => input;',
          'parameters: &order {properties: {order_id: {}}, required: [order_id]}\noutput_schema: *order',
        ),
        ...workflow('same_id', 'trigger_skill: lookup\nsteps: [lookup, {id: again, skill: lookup}]'),
        ...workflow('unlisted', 'steps: [open]\noutput: "{{steps.open.output.extra}}"'),
        'windows/workflow.json': `\uFEFF{\r\n"steps": [{"skill": "open"}, {"skill": "stock"}]\r\n}\r\n`,
        ...workflow(
          'drawn',
          `
trigger_skill: stock
steps:
- parallel:
  - {id: end, skill: closed, fallback: open}
  - {skill: open, for_each: "{{request.list}}"}
- skill: stock
  inputs: {sku: x}
  when: {value: "{{request.sku}}", equals: '"<b>'}`,
        ),
      },
      ...BROKEN.map(([id, yaml]) => workflow(id, yaml)),
    ),
  });
  problems = [...s.service.registry.problems];
});
afterAll(() => s.close());

const problemsOf = (id: string) => problems.filter(({ file }) => file.endsWith(`/${id}/workflow.yaml`));

test.each(BROKEN)('%s is rejected at load time, with its line number', async (id, _yaml, line, message) => {
  const errors = problemsOf(id).filter(({ severity }) => severity === 'error');
  expect(errors).toMatchObject([{ line, message: expect.stringContaining(message) }]);
  expect((await s.invoke(id)).error.code).toMatch(/UNAVAILABLE|SKILL_NOT_FOUND/);
});

test('a field that an open schema does not list is only a warning', async () => {
  expect(problemsOf('unlisted')).toContainEqual(expect.objectContaining({ severity: 'warning', line: 2 }));
  expect((await s.invoke('unlisted')).data).toBe(1);
});

test('an id that a step only echoes is not a second source', async () => {
  expect((await s.invoke('same_id', { order_id: 7 })).data).toEqual({ order_id: 7 });
});

test('a workflow.json with a BOM and CRLF runs', async () => {
  expect(await s.invoke('windows')).toMatchObject({ success: true });
});

test("describe shows the trigger's schema, the sum of the steps' timeouts, and a diagram", async () => {
  const { body } = await s.request('GET', '/v1/skills/drawn');
  expect(body).toMatchObject({ input_schema: { required: ['sku'] }, timeout_ms: 10_040_000 });
  expect(body.diagram.split('\n').map((line: string) => line.trim())).toEqual([
    'flowchart TD',
    'n0(["input"])',
    'n1["stock"]',
    'n0 --> n1',
    'n2["end: closed"]',
    'n1 --> n2',
    'n3["open"]',
    'n2 -.->|fallback| n3',
    'n4[["open<br>for each of request.list"]]',
    'n1 --> n4',
    'n5{"request.sku equals #34;#60;b#62;"}',
    'n2 --> n5',
    'n3 --> n5',
    'n4 --> n5',
    'n6["stock"]',
    'n5 -->|yes| n6',
    'n7(["output"])',
    'n6 --> n7',
    'n5 -->|no| n7',
  ]);
});
