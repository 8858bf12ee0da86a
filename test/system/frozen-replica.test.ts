import { expect, onTestFinished, test } from 'vitest';
import { actorCode, startProcessor } from '../invoke/payments.ts';
import { serveCli } from '../support/cli.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';
import { startPostgres } from '../support/postgres.ts';

test('a replica that was frozen until it lost its lock stops its call before the next effect', async () => {
  const [processor, postgres] = await Promise.all([startProcessor(), startPostgres()]);
  onTestFinished(async () => (processor.close(), void (await postgres.close())));
  const manifest = `allow_parallel: false\ntimeout: 55s\npermissions: {${processor.grant}}`;
  const env = { SKILLHOST_DATABASE_URL: await postgres.createDatabase() };
  async function serve() {
    const cwd = tempFolder();
    writeFiles(`${cwd}/skills`, codeSkill('serial', actorCode(processor.url), manifest));
    const server = await serveCli([], { cwd, env });
    onTestFinished(async () => void (await server.stop('SIGKILL')));
    return server;
  }
  const [frozen, other] = [await serve(), await serve()];

  const actions = [{ get: '/started/200' }, { get: '/second/wait' }, { post: '/first/200' }];
  const first = frozen.invoke('serial', { actions });
  await processor.reached('started');
  frozen.child.kill('SIGSTOP');
  expect((await other.invoke('serial', { actions: [{ post: '/second/200' }] })).success).toBe(true);
  frozen.child.kill('SIGCONT');

  expect((await first).error).toMatchObject({
    code: 'CONFLICT',
    message: expect.stringContaining('lost its lock'),
  });
  expect(processor.replies('first')).toEqual([]);
});
