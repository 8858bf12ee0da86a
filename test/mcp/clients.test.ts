import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { SkillsClient } from '@modelcontextprotocol/client/ext/skills';
import { TasksClientExtension } from '@modelcontextprotocol/client/ext/tasks';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { Client as ClientV1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as StdioV1 } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport as HttpV1 } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { builtFile } from '../../src/core/files.ts';
import { cliEnv } from '../support/cli.ts';
import { codeSkill, tempFolder } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { SKILLS } from '../tools/skills.ts';

let s: TestService;
beforeAll(async () => {
  const stuck = codeSkill(
    'stuck',
    'export const run = () => new Promise(() => {});',
    'mode: async\ntimeout: 55s',
  );
  const one = (id: string, schema: string) =>
    codeSkill(id, 'export const run = () => ({ a: 1 });', `output_schema: ${schema}`);
  s = await startService({
    skills: {
      ...SKILLS,
      ...stuck,
      ...one('untyped', '{properties: {a: integer}}'),
      ...one('either', '{anyOf: [{type: object, required: [a]}, {type: object, required: [b]}]}'),
    },
  });
});
afterAll(() => s.close());

const info = { name: 'test', version: '1' };
const modern = { versionNegotiation: { mode: { pin: '2026-07-28' } } } as const;
const url = (query = '') => new URL(`${s.url}/mcp${query}`);
const command = () => ({
  command: process.execPath,
  args: [builtFile('cli.js'), 'mcp', '--skills', s.skillsDir],
  cwd: tempFolder(),
  env: cliEnv() as Record<string, string>,
});

async function connected<C extends { connect(transport: any): Promise<void> }>(
  client: C,
  transport: unknown,
): Promise<C> {
  await client.connect(transport);
  return client;
}

describe.each([
  ['v1 over HTTP', () => connected(new ClientV1(info), new HttpV1(url()))],
  ['v2 over HTTP', () => connected(new Client(info, modern), new StreamableHTTPClientTransport(url()))],
  ['v1 over stdio', () => connected(new ClientV1(info), new StdioV1(command()))],
  ['v2 over stdio', () => connected(new Client(info, modern), new StdioClientTransport(command()))],
])('%s', (label, connect) => {
  const isV1 = label.startsWith('v1');
  let client: any;
  let tools: any[];
  beforeAll(async () => {
    client = await connect();
    ({ tools } = await client.listTools());
  });
  afterAll(() => client.close());
  const call = (name: string, input = {}, options?: object) =>
    client.callTool({ name, arguments: input }, ...(isV1 ? [undefined, options] : [options]));

  test('tools have schemas, and annotations from their permissions', () => {
    const byName = Object.fromEntries(tools.map((tool) => [tool.name, tool]));
    expect(byName.echo).toMatchObject({
      outputSchema: { required: ['id'] },
      annotations: { readOnlyHint: true, openWorldHint: false },
    });
    expect(byName.posts.annotations).toEqual({
      readOnlyHint: false,
      destructiveHint: true,
      idempotentHint: false,
      openWorldHint: true,
    });
    expect([byName.hidden, byName.writer]).toEqual([undefined, undefined]);
  });

  test('arguments are repaired, the text is the short form, and structured content is the full result', async () => {
    expect((await call('echo', { id: 7, count: '2' })).structuredContent).toEqual({ id: '7', count: 2 });
    expect(await call('summed')).toMatchObject({
      content: [{ text: 'short' }],
      structuredContent: { detail: 'long' },
    });
    expect((await call('list')).structuredContent).toEqual(isV1 ? { result: [1, 2] } : [1, 2]);
  });

  test.each(['untyped', 'either'])('the object result of %s is not wrapped', async (name) => {
    expect((await call(name)).structuredContent).toEqual({ a: 1 });
  });

  test('a failure reaches the model, and an unknown tool is a protocol error', async () => {
    const failed = await call('fails');
    expect(failed).toMatchObject({ isError: true, content: [{ text: expect.stringContaining('no stock') }] });
    expect(failed.structuredContent).toBeUndefined();
    await expect(call('hidden')).rejects.toMatchObject({ code: -32602, data: { code: 'SKILL_NOT_FOUND' } });
  });

  test('an output file is a link that can be read', async () => {
    const [, link] = (await call('keeps')).content;
    expect(link).toMatchObject({ type: 'resource_link', name: 'a b.csv', mimeType: 'text/csv' });
    expect((await client.readResource({ uri: link.uri })).contents).toMatchObject([{ text: 'n\n1\n' }]);
    await expect(client.readResource({ uri: `${link.uri}x` })).rejects.toMatchObject({ code: -32602 });
  });

  test('without the Tasks extension, a job is fetched by a tool', async () => {
    const { id } = (await call('job', { n: 2 })).structuredContent;
    await expect.poll(async () => (await call('get_result', { id })).structuredContent).toEqual({ twice: 4 });
  });

  test('progress arrives, and cancelling stops the call', async () => {
    const cancel = new AbortController();
    const before = s.logs.length;
    const waiting = call(
      'waits',
      {},
      { signal: cancel.signal, onprogress: (progress: unknown) => cancel.abort(progress) },
    );
    await expect(waiting).rejects.toBeDefined();
    expect(cancel.signal.reason).toMatchObject({ progress: 0.5, total: 1, message: 'half' });
    // Over stdio the log belongs to another process. wire.test.ts covers cancellation there.
    if (label.endsWith('HTTP'))
      await s.logged((line) => line.code === 'CANCELLED' && s.logs.indexOf(line) >= before);
  });
});

test('with the Tasks extension, a job is a task', async () => {
  const tasks = new TasksClientExtension();
  const client = await connected(
    new Client(info, { ...modern, extensions: [tasks] }),
    new StreamableHTTPClientTransport(url()),
  );
  const start = async (name: string) =>
    ((await tasks.callTool({ name, arguments: { n: 4 } })) as any).task.taskId;
  expect(await tasks.waitFor(await start('job'))).toMatchObject({
    status: 'completed',
    result: { structuredContent: { twice: 8 } },
  });
  const stuck = await start('stuck');
  await tasks.cancel(stuck);
  expect((await tasks.waitFor(stuck)).status).toBe('cancelled');
  await expect(tasks.get('req_none')).rejects.toMatchObject({ code: -32602 });
  await client.close();
});

test('a job does not start for a client that could never fetch its result', async () => {
  const client = await connected(
    new Client(info, modern),
    new StreamableHTTPClientTransport(url('?results=false')),
  );
  await expect(client.callTool({ name: 'job', arguments: { n: 1 } })).rejects.toMatchObject({
    code: -32021,
    data: { requiredCapabilities: { extensions: { 'io.modelcontextprotocol/tasks': {} } } },
  });
  expect((await client.callTool({ name: 'list' })).structuredContent).toEqual([1, 2]);
  await client.close();
});

test('the Skills extension serves every SKILL.md skill in a form that the client can verify', async () => {
  const client = await connected(new Client(info, modern), new StreamableHTTPClientTransport(url()));
  const reader = new SkillsClient(client);
  const { skills, invalid } = await reader.list();
  expect([skills.map(({ frontmatter }) => frontmatter.name).sort(), invalid]).toEqual([
    ['notes', 'odd-name'],
    [],
  ]);
  expect(skills.find(({ uri }) => uri.includes('Odd_Name'))?.frontmatter).toEqual({
    name: 'odd-name',
    description: 'Breaks the rules: twice.',
    license: 'MIT',
    'allowed-tools': ['Read', 'Bash'],
    metadata: { release: '1.10' },
    'disable-model-invocation': true,
  });
  for (const skill of skills)
    expect((await reader.read(skill)).text).toContain(skill.frontmatter.description);
  const notes = (await reader.get('skill://notes/SKILL.md')).skill;
  expect((await reader.read(notes, 'references/style.md')).text).toBe('Be brief.');
  expect((await reader.readDirectory('skill://notes')).resources.map(({ name }) => name)).toEqual([
    'SKILL.md',
    'references',
    'scripts',
  ]);
  await expect(client.readResource({ uri: 'skill://notes/config.json' })).rejects.toMatchObject({
    code: -32602,
  });
  await client.close();
});

test('a subscribed client is notified of a new skill, and ?meta=true lists the meta-tools', async () => {
  const client = await connected(
    new Client(info, modern),
    new StreamableHTTPClientTransport(url('?meta=true')),
  );
  expect((await client.listTools()).tools).toHaveLength(4);
  const notified = new Promise((resolve) =>
    client.setNotificationHandler('notifications/tools/list_changed', resolve),
  );
  await client.listen({ toolsListChanged: true });
  await s.write(codeSkill('late', 'export const run = () => ({ ok: true });'));
  await notified;
  expect(
    (await client.callTool({ name: 'invoke_skill', arguments: { skill: 'late' } })).structuredContent,
  ).toEqual({ ok: true });
  await client.close();
});
