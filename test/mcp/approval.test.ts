import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { TasksClientExtension } from '@modelcontextprotocol/client/ext/tasks';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { codeSkill } from '../support/files.ts';
import { startService } from '../support/service.ts';

const manifest = 'approval: required\noutput_schema: {type: object, required: [key]}';
const s = await startService({
  skills: codeSkill('pay', 'def run(n, ctx):\n    return {"key": ctx.idempotency_key}\n', manifest),
});
afterAll(() => s.close());

async function connect(...extensions: TasksClientExtension[]) {
  const options = { versionNegotiation: { mode: { pin: '2026-07-28' } }, extensions } as const;
  const client = new Client({ name: 'test', version: '1' }, options);
  await client.connect(new StreamableHTTPClientTransport(new URL(`${s.url}/mcp`)));
  onTestFinished(() => client.close());
  return client;
}

test('a client with the Tasks extension gets a task, which completes after the approval', async () => {
  const tasks = new TasksClientExtension();
  await connect(tasks);
  const { task } = (await tasks.callTool({ name: 'pay', arguments: { n: 1 } })) as any;
  expect(task).toMatchObject({ status: 'working', statusMessage: expect.stringContaining('A person must') });
  const [{ id }] = (await s.admin('GET', `/v1/approvals?call_id=${task.taskId}`)).body.approvals;
  await s.admin('POST', `/v1/approvals/${id}`, { decision: 'approve' });
  expect(await tasks.waitFor(task.taskId)).toMatchObject({
    result: { structuredContent: { key: task.taskId } },
  });
});

test('any other client accepts the waiting job as a result, and has the tool to fetch the real one', async () => {
  const client = await connect();
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['pay', 'get_result']);
  const result = await client.callTool({ name: 'pay', arguments: { n: 2 } });
  expect(result.structuredContent).toMatchObject({ status: 'waiting' });
});
