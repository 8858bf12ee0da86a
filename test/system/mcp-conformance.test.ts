import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text as textOf } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { codeSkill, tempFolder } from '../support/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { startService, type TestService } from '../support/service.ts';
import { PNG } from '../tools/skills.ts';

// docs/mcp.md says how to install the suite, and lists these exceptions.
const node22 = join(packageRoot, '.tools/node22/bin/node');
const suite = join(packageRoot, '.tools/conformance/node_modules/.bin/conformance');

const returning = (id: string, value: string, manifest = '') =>
  codeSkill(id, `export const run = async (input, ctx) => ${value};`, manifest);
const keeping = (id: string, ...names: string[]) =>
  codeSkill(
    id,
    `import { mkdirSync, writeFileSync } from 'node:fs';
    export async function run(_input, ctx) {
      mkdirSync('inline');
      for (const name of ${JSON.stringify(names)}) { writeFileSync('inline/' + name, name === 'a.png' ? Buffer.from('${PNG}', 'base64') : '{}'); await ctx.keep('inline/' + name); }
      return 'kept';
    }`,
  );
const failure = '{ throw new Error("As intended."); }';
const pause = (seconds: string) => `new Promise((resolve) => setTimeout(resolve, 1000 * ${seconds}, 'done'))`;
const text = { type: 'string' };
const contact = {
  $schema: 'https://json-schema.org/draft/2020-12/schema',
  type: 'object',
  $defs: { address: { $anchor: 'addressDef', type: 'object', properties: { city: text } } },
  properties: { address: { $ref: '#/$defs/address' }, phone: text, email: text },
  allOf: [{ anyOf: [{ required: ['phone'] }, { required: ['email'] }] }],
  if: { required: ['address'] },
  then: { required: ['phone'] },
  else: { required: ['email'] },
  additionalProperties: false,
};

let s: TestService;
beforeAll(async () => {
  const job = 'mode: async\ntimeout: 90s\nconcurrency: 8';
  s = await startService({
    skills: {
      ...returning('greet', '`Hello, ${input.name}!`'),
      ...returning('test_simple_text', '"Some text."'),
      ...returning('test_error_handling', failure),
      ...returning(
        'test_tool_with_progress',
        `{ for (const done of [0, 0.5, 1]) { ctx.progress(done); await ${pause('0.2')}; } return 1; }`,
      ),
      ...returning('json_schema_2020_12_tool', '1', `input_schema: ${JSON.stringify(contact)}`),
      ...returning('slow_compute', pause('input.seconds'), job),
      ...returning('failing_job', failure, job),
      ...returning('protocol_error_job', 'process.exit(1)', job),
      ...returning('test_logging_tool', '{ console.log("A line."); return 1; }'),
      ...returning('test_streaming_elicitation', '1'),
      ...returning(
        'by_region',
        '1',
        'input_schema: {properties: {region: {type: string, x-mcp-header: Region}}}',
      ),
      ...keeping('test_image_content', 'a.png'),
      ...keeping('test_audio_content', 'a.wav'),
      ...keeping('test_embedded_resource', 'a.txt'),
      ...keeping('test_multiple_content_types', 'a.png', 'a.json'),
      'notes/SKILL.md': '---\nname: notes\ndescription: Edits notes.\n---\nRead references/style.md.\n',
      'notes/references/style.md': 'Be brief.',
      'notes/logo.png': '\0PNG',
      'notes/123/data.json': '{"id": "123"}',
    },
  });
});
afterAll(() => s.close());

/** Whole scenarios for what the service does not declare, or that need a fixture no skill can be. */
const OUT_OF_SCOPE = new RegExp(
  [
    '^(?:prompts|completion|logging|elicitation|input-required-result|tasks-mrtr)-',
    '^tools-call-(?:with-logging|sampling|elicitation)$',
    '^resources-(?:subscribe|unsubscribe)$',
  ].join('|'),
);

/** These scenarios read a fixed address, which here stands for a skill's file. */
const RESOURCES: Record<string, [string, string]> = {
  'resources-read-text': ['test://static-text', 'skill://notes/references/style.md'],
  'resources-read-binary': ['test://static-binary', 'skill://notes/logo.png'],
  'resources-templates-read': ['test://template/123/data', 'skill://notes/123/data.json'],
};
const NEEDS_TASKS = 'tasks-required-task-error';
const NEEDS_ORIGINAL_SCHEMAS = 'json-schema-2020-12';
const RUN_APART = [...Object.keys(RESOURCES), NEEDS_TASKS, NEEDS_ORIGINAL_SCHEMAS];

/** Single checks of the same kind, in scenarios that otherwise apply. */
const OUT_OF_SCOPE_CHECKS = [
  'tasks-result-type-complete-on-non-task-responses',
  'sep-2549-prompts-list-caching-hints',
  'sep-2575-missing-capability-http-400',
  'sep-2575-server-rejects-undeclared-capability',
];

/** These check nothing: streams are not resumable, and the suite has yet to write the other. */
const SKIPPED_BY_THE_SUITE = ['server-sse-polling', 'tasks-status-notifications'];

test.each([[], ['--spec-version', '2025-11-25'], ['--spec-version', '2026-07-28']].map((flags) => [flags]))(
  'every scenario that applies passes %j',
  { timeout: 300_000 },
  async (flags) => {
    const checks = (await runSuite(`${s.url}/mcp`, ['--suite', 'all', ...flags])).filter(
      ({ scenario }) => !OUT_OF_SCOPE.test(scenario) && !RUN_APART.includes(scenario),
    );
    const failed = checks.filter(
      ({ status, id }) => status === 'FAILURE' && !OUT_OF_SCOPE_CHECKS.includes(id),
    );
    expect(failed.map(({ scenario, id, errorMessage }) => `${scenario} ${id}: ${errorMessage}`)).toEqual([]);
    const passed = new Set(
      checks.filter(({ status }) => status === 'SUCCESS').map(({ scenario }) => scenario),
    );
    const idle = new Set(checks.map(({ scenario }) => scenario).filter((scenario) => !passed.has(scenario)));
    expect(passed).toContain('tools-list');
    expect([...idle].filter((scenario) => !SKIPPED_BY_THE_SUITE.includes(scenario))).toEqual([]);
  },
);

test(`${NEEDS_TASKS} passes where get_result is not offered`, async () => {
  await expectToPass(`${s.url}/mcp?results=false`, ['--scenario', NEEDS_TASKS]);
});

test(`${NEEDS_ORIGINAL_SCHEMAS} passes where schemas are listed as written`, async () => {
  await expectToPass(`${s.url}/mcp?portable=false`, [
    '--scenario',
    NEEDS_ORIGINAL_SCHEMAS,
    '--spec-version',
    '2026-07-28',
  ]);
});

test.each(Object.entries(RESOURCES))("%s passes on a skill's file", async (scenario, [fixed, ours]) => {
  const rename = (words: string) => words.replaceAll(fixed, ours);
  const relay = createServer((request, response) => {
    void textOf(request).then(async (body) => {
      const headers = Object.entries(request.headers)
        .filter(([name]) => /^(?:accept|content-type|mcp-.*)$/.test(name))
        .map(([name, value]): [string, string] => [name, rename(String(value))]);
      const answer = await fetch(`${s.url}/mcp`, {
        method: request.method,
        headers,
        body: rename(body) || undefined,
      });
      response.writeHead(answer.status, {
        'content-type': answer.headers.get('content-type') ?? 'text/plain',
      });
      response.end(await answer.text());
    });
  });
  try {
    const url = `http://127.0.0.1:${await listenOnLoopback(relay)}/mcp`;
    for (const revision of ['2025-11-25', '2026-07-28'])
      await expectToPass(url, ['--scenario', scenario, '--spec-version', revision]);
  } finally {
    relay.close();
  }
});

async function runSuite(url: string, flags: string[]): Promise<any[]> {
  const results = tempFolder();
  const args = [suite, 'server', '--url', url, '--output-dir', results, ...flags];
  await once(spawn(node22, args, { stdio: 'ignore' }), 'close');
  return readdirSync(results).flatMap((folder) => {
    const scenario = folder.replace(/^server-|-\d{4}-\d\d-\d\dT.*$/g, '');
    const found: any[] = JSON.parse(readFileSync(join(results, folder, 'checks.json'), 'utf8'));
    return found.map((check) => ({ scenario, ...check }));
  });
}

async function expectToPass(url: string, flags: string[]): Promise<void> {
  const checks = await runSuite(url, flags);
  expect(checks.filter(({ status }) => status !== 'SUCCESS')).toEqual([]);
  expect(checks).not.toEqual([]);
}
