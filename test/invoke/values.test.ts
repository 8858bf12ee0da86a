import { afterAll, beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';

const ECHO = 'export const run = ({ value }) => value;';
const Tree = z.object({
  name: z.string(),
  get children() {
    return z.array(Tree).optional();
  },
});
const ZOD_CASES: [string, z.ZodType, unknown][] = [
  ['url', z.url(), 'https://café.example/é?q=a|b'],
  ['email', z.email(), "o'neil+tag@example.co.uk"],
  ['uuid', z.uuid(), '00000000-0000-4000-8000-000000000000'],
  ['datetime', z.iso.datetime({ offset: true }), '2030-01-31T09:30:00.123+01:00'],
  ['minutes', z.iso.datetime({ precision: -1 }), '2030-01-31T09:30Z'],
  ['date', z.iso.date(), '2028-02-29'],
  ['time', z.iso.time(), '09:30'],
  ['duration', z.iso.duration(), 'P1DT1,5S'],
  ['ipv6', z.ipv6(), '2001:db8::1'],
  ['cidr', z.cidrv4(), '192.0.2.0/24'],
  ['hostname', z.hostname(), 'example.com'],
  ['base64', z.base64(), 'dGV4dA=='],
  ['emoji', z.emoji(), '😀'],
  ['affixes', z.string().startsWith('a-').endsWith('.b').includes('/'), 'a-/.b'],
  ['regex', z.string().regex(/^[\w-.]+@\d{2}$/), 'a-b@12'],
  ['template', z.templateLiteral([z.number(), 'px']), '1.5px'],
  ['int', z.int().multipleOf(5), -15],
  ['money', z.number().multipleOf(0.01), 19.99],
  ['tuple', z.tuple([z.string()], z.number()), ['a', 1, 2]],
  ['record', z.record(z.enum(['a', 'b']), z.number().nullable()), { a: 1, b: null }],
  [
    'union',
    z.discriminatedUnion('kind', [
      z.object({ kind: z.literal('a') }),
      z.object({ kind: z.literal('b'), n: z.int().default(2) }),
    ]),
    { kind: 'b' },
  ],
  ['tree', Tree, { name: 'a', children: [{ name: 'b' }] }],
  ['json', z.json(), { a: [1, null] }],
];
const TARGETS = ['draft-2020-12', 'draft-7'] as const;

let service: TestService;
beforeAll(async () => {
  const zodSkills = TARGETS.map((target, index) => {
    const model = z.object(Object.fromEntries(ZOD_CASES.map(([name, type]) => [name, type])));
    const schema = (io: 'input' | 'output') => JSON.stringify(z.toJSONSchema(model, { target, io }));
    return codeSkill(
      `zod${index}`,
      'export const run = (input) => input;',
      `input_schema: ${schema('input')}\noutput_schema: ${schema('output')}`,
    );
  });
  service = await startService({
    skills: Object.assign(
      codeSkill('echo', ECHO),
      ...zodSkills,
      codeSkill('described', ECHO, 'output_schema: {properties: {success: boolean, data: object}}'),
      codeSkill('inner', ECHO, 'output_schema: {properties: {data: array}}'),
      codeSkill('count', ECHO, 'input_schema: {properties: {value: integer, share: number}}'),
      codeSkill(
        'cut',
        `export function run({ size }, ctx) { const text = 'ab😀'.slice(0, 3); ctx.log(text); return { [text]: text + 'x'.repeat(size) }; }\nexport const summarizer = () => '😀'[0];`,
      ),
      codeSkill('fails', 'export function run({ value }) { throw new Error(value); }'),
      codeSkill('checked_js', ECHO),
      codeSkill(
        'checked_py',
        'def run(value):\n    return value\ndef summarizer(output):\n    return "short"',
      ),
      {
        'checked_js/validator.js': `import { SkillValidationError } from 'skillhost';\nexport function validate(bad) { if (bad) throw new SkillValidationError(['one', 'two']); }`,
        'checked_py/validator.py':
          'from skillhost import SkillValidationError\ndef validate(bad):\n    if bad:\n        raise SkillValidationError(["one", "two"])',
      },
    ),
  });
});
afterAll(() => service.close());

test.each(TARGETS)("zod's %s schemas load, and accept what zod emits", async (target) => {
  const input = Object.fromEntries(ZOD_CASES.map(([name, type, value]) => [name, type.parse(value)]));
  const { data, error, repairs } = await service.invoke(`zod${TARGETS.indexOf(target)}`, input);
  expect({ data, error, repairs }).toEqual({ data: input });
});

test('a fraction that a double cannot hold is not an integer', async () => {
  const send = async (input: string) =>
    (await service.request('POST', '/v1/skills/count/invoke', `{"input": ${input}}`)).body;
  expect((await send('{"value": 4503599627370497.5}')).error.issues).toEqual([
    { path: '/value', expected: 'integer', received: '4503599627370497.5' },
  ]);
  expect((await send('{"value": 2.0, "share": 4503599627370497.5}')).data).toBe(2);
});

test.each([0, 300_000])(
  'a lone surrogate is replaced in the reply and the log (%i more characters)',
  async (size) => {
    const { text } = await service.http.post('/v1/skills/cut/invoke').send({ input: { size } });
    const { id, data, model_output } = JSON.parse(text);
    expect([data, model_output]).toEqual([{ 'ab�': `ab�${'x'.repeat(size)}` }, '�']);
    expect(await service.logged((line) => line.id === id && line.source === 'skill')).toMatchObject({
      msg: 'ab�',
    });
  },
);

test.each(['', 'a'])('a long message is cut between characters (prefix %j)', async (prefix) => {
  const value = prefix + '😀'.repeat(5000);
  const { error } = await service.invoke('fails', { value });
  expect(error.message.length).toBeLessThan(value.length);
  expect(error.message).toMatch(/^a?(?:😀)+$/u);
});

test('a success wrapper is unwrapped, and its raw_output goes only to the log', async () => {
  const value = {
    success: true,
    data: { data: [1] },
    raw_output: 'private',
    model_output: 'one',
    error_code: null,
  };
  for (const skill of ['echo', 'inner']) {
    const result = await service.invoke(skill, { value });
    expect([result.data, result.model_output]).toEqual([{ data: [1] }, 'one']);
    expect(JSON.stringify(result)).not.toContain('private');
    await service.logged((line) => line.id === result.id && line.raw_output === 'private');
  }
});

test.each([
  ['echo', { success: true, data: { n: 1 } }],
  ['echo', { success: true, data: { n: 1 }, raw_output: 'a', total: 3 }],
  ['described', { success: true, data: { n: 1 }, raw_output: 'a' }],
])('for %s, %j is ordinary data', async (skill, value) => {
  expect((await service.invoke(skill, { value })).data).toEqual(value);
});

test.each(['checked_js', 'checked_py'])('SkillValidationError reports each problem: %s', async (skill) => {
  const { error } = await service.invoke(skill, { value: true });
  expect([error.code, ...error.issues.map(({ received }: any) => received)]).toEqual([
    'INVALID_OUTPUT',
    'one',
    'two',
  ]);
});

test('summarizer works as summarize in Python', async () => {
  expect((await service.invoke('checked_py', { value: false })).model_output).toBe('short');
});
