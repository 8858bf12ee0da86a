import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { actorCode, type Processor, startProcessor } from '../invoke/payments.ts';
import { codeSkill } from '../support/files.ts';
import type { TestService } from '../support/service.ts';
import { cannotConfine, createWorkspace, startWithWorkspaces } from './support.ts';

describe.skipIf(cannotConfine)('code that fails', () => {
  let processor: Processor;
  let s: TestService;
  beforeAll(async () => {
    processor = await startProcessor();
    s = await startWithWorkspaces({
      skills: codeSkill('actor', actorCode(processor.url), `permissions: {${processor.grant}}`),
      policy: `workspaces: {permissions: {${processor.grant}}}`,
    });
  });
  afterAll(async () => {
    await s.close();
    processor.close();
  });

  const post = (path: string) => `skills.actor({ actions: [{ post: '${path}' }] })`;
  const script = (code: string) => `import { skills } from 'skillhost'; ${code}; process.exit(1);`;
  const fail = async (code: string) => (await (await createWorkspace(s)).run('js', script(code))).data;

  test.each([
    ['a skill call', () => `await ${post('/a/200')}`, 'succeeded'],
    ['its own request', () => `await fetch('${processor.url}/b/200', { method: 'POST' })`, 'succeeded'],
    [
      'a call that it left running',
      () => `${post('/c/hang')}; await fetch('${processor.url}/c/wait')`,
      'unknown',
    ],
  ])('lists the effect of %s', async (_name, code, outcome) => {
    const { effects, stderr } = await fail(code());
    expect(effects).toContainEqual({ method: 'POST', host: processor.host, outcome });
    expect(stderr).toContain('Do not repeat them');
  });

  test('says nothing if its effects were refused', async () => {
    const data = await fail(`await ${post('/d/402')}.catch(() => {})`);
    expect(data).toEqual({ exit_code: 1, stdout: '', stderr: '', restarted: false });
  });

  test('tells the model', async () => {
    const input = { language: 'js', code: script(`await ${post('/e/200')}`) };
    const calls = [{ id: '1', type: 'tool_use', name: 'run_code', input }];
    const { body } = await s.request('POST', '/v1/tool-calls', { format: 'anthropic', calls });
    expect(JSON.stringify(body.messages)).toContain('have happened or may have: actor');
  });
});
