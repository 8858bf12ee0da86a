import { codeSkill, type Files } from '../support/files.ts';

export const BIG = 2026010100000000001n;

/** One pixel, as Base64. */
export const PNG =
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

const json = (key: string, value: unknown) => `${key}: ${JSON.stringify(value)}\n`;
const order = {
  type: 'object',
  properties: { id: { type: 'string' }, count: { type: 'integer', minimum: 1 } },
  required: ['id'],
};

/** The skills that the tests of tool calls and of MCP share. */
export const SKILLS: Files = {
  ...codeSkill(
    'echo',
    'export const run = (input, ctx) => ({ ...input, ...ctx.context });',
    json('input_schema', order) +
      json('output_schema', { $id: 'https://example.com/out', ...order }) +
      'tags: [orders]\nrouting_keywords: [parcel]\nparameter_examples: {id: ["A-17"]}\nexamples: [{input: {id: "B-2"}}]',
  ),
  ...codeSkill(
    'fails',
    'export function run() { throw new Error("no stock"); }',
    json('output_schema', order),
  ),
  ...codeSkill(
    'list',
    'export const run = () => [1, 2];',
    'output_schema: {$id: "https://example.com/out", type: array}',
  ),
  ...codeSkill(
    'rows',
    'export const run = () => ({ rows: Array.from({ length: 3000 }, (_, n) => ({ n })) });',
  ),
  ...codeSkill(
    'summed',
    'export const run = () => ({ detail: "long" }); export const summarize = () => "short";',
  ),
  ...codeSkill(
    'job',
    'export const run = ({ n }) => ({ twice: n * 2 });',
    'mode: async\noutput_schema: {type: object}',
  ),
  ...codeSkill(
    'waits',
    `export async function run({ name }, ctx) {
      ctx.progress(0.5, 'half'); console.log('waiting ' + name);
      await new Promise((resolve) => setTimeout(resolve, 50_000));
    }`,
    'timeout: 55s\nconcurrency: 8',
  ),
  ...codeSkill(
    'keeps',
    `import { writeFileSync } from 'node:fs';
    export async function run(_input, ctx) { writeFileSync('a b.csv', 'n\\n1\\n'); await ctx.keep('a b.csv'); return {}; }`,
  ),
  ...codeSkill('hidden', 'export const run = () => 1;', 'internal: true'),
  ...codeSkill(
    'posts',
    'export const run = () => 1;',
    'permissions: {network: [{host: "127.0.0.1:9", methods: [POST]}]}',
  ),
  'writer/skill.yaml': 'description: Writes a poem.\ninstructions: Write a poem.',
  'notes/SKILL.md': '---\nname: notes\ndescription: Edits notes.\n---\nRun scripts/shout.py.\n',
  'notes/references/style.md': 'Be brief.',
  'notes/config.json': '{}',
  'notes/scripts/shout.py':
    'import sys\nopen(sys.argv[2], "w").write(open(sys.argv[1]).read().upper() + "!")\n',
  'Odd_Name/SKILL.md':
    '---\nname: Odd_Name\ndescription: Breaks the rules: twice.\nlicense: MIT\nallowed-tools: [Read, Bash]\nmetadata: {release: 1.10}\ndisable-model-invocation: true\n---\nBody.\n',
};
