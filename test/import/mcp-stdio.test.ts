import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { afterAll, beforeAll, describe, expect, inject, test, vi } from 'vitest';
import { runCli } from '../support/cli.ts';
import { tempFolder, writeFiles } from '../support/files.ts';
import { bearer, startService, type TestService } from '../support/service.ts';
import { official, plainServer } from './servers.ts';

const folder = tempFolder();
const shared = writeFiles(tempFolder(), { 'open/a.txt': 'open', 'closed/b.txt': 'closed' });
const TOKEN = 'a-token-of-the-service';
let service: TestService;

async function importServer(name: string, flags: string[], command: string[]) {
  const args = ['import', 'mcp', name, '--out', 'skills', ...flags, '--', ...command];
  expect(await runCli(args, { cwd: folder })).toMatchObject({ code: 0, stderr: '' });
}

const isRunning = (pid: number) =>
  existsSync(`/proc/${pid}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
const ended = (...pids: number[]) => vi.waitFor(() => expect(pids.filter(isRunning)).toEqual([]), 10_000);
const edit = (server: string, change: (text: string) => string) =>
  service.write({
    [`${server}/skill.yaml`]: change(readFileSync(join(service.skillsDir, server, 'skill.yaml'), 'utf8')),
  });

async function agent(name: string, skill: string) {
  const { body } = await service.admin('PUT', `/v1/agents/${name}`, { skills: { [skill]: '^1' } });
  return bearer(body.key);
}

beforeAll(async () => {
  writeFiles(folder, { 'server.mjs': plainServer() });
  await importServer('plain', ['--env', 'TOKEN'], ['node', 'server.mjs']);
  await Promise.all([
    importServer('everything', [], official('everything')),
    importServer('memory', ['--env', 'MEMORY_FILE_PATH=${HOME}/memory.jsonl'], official('memory')),
    importServer(
      'files',
      ['--write', `${shared}/open`],
      official('filesystem', `${shared}/open`, `${shared}/closed`),
    ),
  ]);
  service = await startService({ folder, env: { TOKEN } });
}, 90_000);
afterAll(() => service.close());

test('listing and describing the tools starts no process', async () => {
  const { body } = await service.request('GET', '/v1/skills');
  expect(body.skills.map(({ id }: any) => id)).toEqual(
    expect.arrayContaining(['everything_get-sum', 'memory_read_graph', 'files_write_file', 'plain_state']),
  );
  expect((await service.request('GET', '/v1/skills/files_write_file')).body).toMatchObject({
    kind: 'mcp',
    has_effects: true,
    input_schema: { required: ['path', 'content'] },
  });
  expect((await service.request('GET', '/v1/skills/files_read_text_file')).body.has_effects).toBe(false);
  expect((await service.request('GET', '/metrics')).body).not.toMatch(/^skillhost_cold_starts_total\{/m);
});

test('the imported folders pass lint', async () => {
  const { code, stdout } = await runCli(['lint', '--json'], { cwd: folder });
  const rules = JSON.parse(stdout).findings.map(({ rule }: any) => rule);
  expect([code, rules.filter((rule: string) => rule.startsWith('mcp'))]).toEqual([0, []]);
  expect(stdout).toContain('simulate-research-query is left out: it runs only as an MCP task');
}, 30_000);

describe('the everything server', () => {
  test('data is the structured content, or else the content', async () => {
    expect((await service.invoke('everything_echo', { message: 'hi' })).data).toEqual({
      content: [{ type: 'text', text: 'Echo: hi' }],
    });
    const { data } = await service.invoke('everything_get-structured-content', { location: 'Chicago' });
    expect(Object.keys(data).sort()).toEqual(['conditions', 'humidity', 'temperature']);
  });

  test('arguments are validated and repaired', async () => {
    expect((await service.invoke('everything_get-sum', { a: 1 })).error.code).toBe('INVALID_PARAMS');
    expect((await service.invoke('everything_get-sum', { a: '1', b: 2 })).data.content[0].text).toContain(
      'is 3',
    );
  });

  test('an MCP client gets images and progress', async () => {
    const client = new Client({ name: 'test', version: '1' });
    await client.connect(new StreamableHTTPClientTransport(new URL(`${service.url}/mcp`)));
    const { content, structuredContent } = await client.callTool({ name: 'everything_get-tiny-image' });
    const original = (structuredContent as any).content.find(({ type }: any) => type === 'image');
    expect(content).toContainEqual({ type: 'image', mimeType: 'image/png', data: original.data });
    expect(JSON.stringify(content[0])).not.toContain(original.data.slice(0, 40));

    const reports: number[] = [];
    await client.callTool(
      { name: 'everything_trigger-long-running-operation', arguments: { duration: 0.2, steps: 4 } },
      { onprogress: ({ progress, total }) => reports.push(progress / total!) },
    );
    expect(reports.slice(0, 3)).toEqual([0.25, 0.5, 0.75]);
    await client.close();
  });

  test('it sees no variable that it was not granted', async () => {
    const { text } = (await service.invoke('everything_get-env')).data.content[0];
    expect(JSON.parse(text)).toHaveProperty('PATH');
    expect(text).not.toMatch(/TOKEN|SKILLHOST_ADMIN/);
  });
});

test("the memory server's state lasts from tool to tool, and stays with its caller", async () => {
  const entities = [{ name: 'Ada', entityType: 'person', observations: [] }];
  const other = bearer(service.adminKey);
  expect((await service.invoke('memory_create_entities', { entities })).success).toBe(true);
  expect((await service.invoke('memory_read_graph')).data.entities).toEqual(entities);
  expect((await service.invoke('memory_read_graph', {}, other)).data.entities).toEqual([]);
});

test.runIf(inject('canConfine'))('the filesystem server reaches only what the folder grants', async () => {
  await service.invoke('files_write_file', { path: `${shared}/open/new.txt`, content: 'new' });
  expect(readFileSync(`${shared}/open/new.txt`, 'utf8')).toBe('new');
  expect((await service.invoke('files_read_text_file', { path: `${shared}/open/a.txt` })).data).toEqual({
    content: 'open',
  });
  const { error } = await service.invoke('files_read_text_file', { path: `${shared}/closed/b.txt` });
  expect(error).toMatchObject({ code: 'EXEC_FAILED', message: expect.stringContaining('EACCES') });
  expect(error.outcome_unknown).toBeUndefined();
});

describe('a server', () => {
  const state = async (headers?: Record<string, string>) =>
    (await service.invoke('plain_state', {}, headers)).data;

  test('is started once for calls that arrive together', async () => {
    const states = await Promise.all(Array.from({ length: 40 }, () => state()));
    expect(new Set(states.map(({ pid }) => pid)).size).toBe(1);
  });

  test('returns text with Unicode line separators', async () => {
    expect((await service.invoke('plain_separators')).data).toEqual({ text: 'a\u2028b\u2029c' });
  });

  test('exchanges large integers exactly', async () => {
    expect((await service.invoke('plain_echo', { id: 2026010100000000001n })).data).toEqual({
      id: 2026010100000000001n,
    });
  });

  test("passes on a tool's error, which may follow an effect, and a refusal, which cannot", async () => {
    expect((await service.invoke('plain_fail')).error).toMatchObject({
      code: 'EXEC_FAILED',
      message: 'No such order, with ***',
      outcome_unknown: true,
    });
    expect((await service.invoke('plain_reject')).error).toEqual({
      code: 'INVALID_PARAMS',
      action: 'fix_and_retry',
      message: 'Bad arguments',
      effects: [{ skill: 'plain_reject', outcome: 'refused' }],
    });
    // The same code, for a result that the server rejected after the tool had run.
    expect((await service.invoke('plain_reject', { late: true })).error).toMatchObject({
      code: 'EXEC_FAILED',
      outcome_unknown: true,
    });
  });

  test('is started again after a crash, and leaves no process behind', async () => {
    const before = await state();
    expect((await service.invoke('plain_crash')).error).toMatchObject({
      code: 'UNEXPECTED_ERROR',
      message: expect.stringContaining('exited with code 3'),
      outcome_unknown: true,
    });
    const after = await state();
    expect(after.calls).toBe(1);
    await ended(before.pid, before.child);

    process.kill(after.pid, 'SIGKILL');
    await vi.waitFor(() => expect(existsSync(`/proc/${after.pid}`)).toBe(false), 10_000);
    expect((await state()).calls).toBe(1);
    await ended(after.child);
  });

  test('is replaced when its folder is edited, and a tool can be left out or given settings', async () => {
    const before = await state();
    const tools = '  tools: {reject: false, hang: {timeout: 200ms, description: Never answers.}}\n';
    await edit('plain', (text) => text.replace('mcp:\n', `mcp:\n${tools}`));
    expect((await state()).pid).not.toBe(before.pid);
    await ended(before.pid, before.child);
    expect((await service.invoke('plain_reject')).error.code).toBe('SKILL_NOT_FOUND');
    expect((await service.request('GET', '/v1/skills/plain_hang')).body.description).toBe('Never answers.');
  });

  test('is told of a cancellation, and keeps its state', async () => {
    const { pid } = await state();
    expect((await service.invoke('plain_hang')).error.code).toBe('TIMEOUT');
    expect(await state()).toMatchObject({ pid, cancelled: 1 });
  });

  test("runs a caller's jobs, from the stored version, in the same process", async () => {
    const { pid } = await state();
    const { body } = await service.request(
      'POST',
      '/v1/skills/plain_state/invoke',
      { input: {} },
      { prefer: 'respond-async' },
    );
    expect((await service.request('GET', `/v1/invocations/${body.id}?wait=20`)).body.data.pid).toBe(pid);
  });

  test('with settings for a tool that it does not have, is not loaded', async () => {
    await edit('plain', (text) => text.replace('reject: false', 'rejekt: false'));
    const { body } = await service.admin('GET', '/v1/problems');
    expect(body.problems).toContainEqual(
      expect.objectContaining({ message: 'unknown key "rejekt"; did you mean "reject"?' }),
    );
    expect((await service.invoke('plain_reject')).error.code).toBe('SKILL_NOT_FOUND');
  });

  test('that cannot start says why, and has had no effect', async () => {
    await service.write({
      'broken/skill.yaml': 'id: broken\nmcp: {command: [node, server.mjs]}',
      'broken/server.mjs': 'import "left-out";',
      'broken/tools.json': '[{"name": "go"}]',
    });
    const { error } = await service.invoke('broken_go');
    expect(error).toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringMatching(/left-out[^]*skillhost deps broken$/),
    });
    expect(error.effects).toBeUndefined();
  });

  test('has a process for each caller, and all end with the service', async () => {
    const states = [await state(), await state(await agent('second', 'plain_state'))];
    expect(states[0].pid).not.toBe(states[1].pid);
    await service.close();
    await ended(...states.flatMap(({ pid, child }) => [pid, child]));
  });
});
