import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { tempFolder, writeFiles } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { COLLECTION } from './script-collection.ts';

let s: TestService;
const run = (script: string, more: object = {}) => s.invoke('kit', { script, ...more });

beforeAll(async () => {
  const folder = writeFiles(tempFolder(), { 'package.json': '{"type": "module"}', 'secret.txt': 'hush' });
  const skills = writeFiles(join(folder, 'skills'), COLLECTION);
  symlinkSync('nowhere', join(skills, 'dangling'));
  symlinkSync(join(folder, 'secret.txt'), join(skills, 'kit/references/linked.md'));
  s = await startService({ folder, env: { GRANTED_KEY: 'sk-0123456789' } });
});
afterAll(() => s.close());

describe('a public collection', () => {
  test('loads completely, with deviations from the format as warnings', async () => {
    const { skills } = (await s.request('GET', '/v1/skills')).body;
    expect(
      Object.fromEntries(
        skills.map(({ id, version, summary }: any) => [
          id.replace(/-[\da-f]{6}$/, '-…'),
          `${version} ${summary}`,
        ]),
      ),
    ).toEqual({
      extra: '1.10.0 The extra skill.',
      'Other-Name': '0.0.0 The Other-Name skill.',
      spaced: '0.0.0 The Brand Guide skill.',
      'skill-…': '0.0.0 The 写作助手 skill.',
      hidden: '0.0.0 The hidden skill.',
      windows: '0.0.0 Use when: the windows skill.',
      latin: '0.0.0 The latin skill.',
      bare: '0.0.0 Has no front matter.',
      'not-yaml': '0.0.0 Says "hello" back',
      outer: '0.0.0 The outer skill.',
      inner: '0.0.0 The inner skill.',
      kit: '0.0.0 The kit skill.',
      granted: '2.0.0 The granted skill.',
      slow: '0.0.0 The slow skill.',
      coded: '0.0.0 The coded skill.',
    });
    const { problems } = s.service.folders.current;
    expect(problems.filter(({ severity }) => severity === 'error')).toEqual([]);
    const warned = problems.map(({ skill, line, message }) => `${skill}:${line} ${message}`).join('\n');
    expect(warned).toMatch(/^extra:4 .*version, argument-hint, tags, hooks$/m);
    expect(warned).toMatch(/^Other-Name:2 .*lowercase.*\nOther-Name:2 .*differs from the folder name/m);
    expect(warned).not.toMatch(/^(windows|hidden):/m);
  });

  test('returns instructions and files when no script is named, untrimmed for a model too', async () => {
    expect((await s.invoke('outer')).data).toEqual({
      instructions: '# Steps\n\nDo it.',
      files: ['SKILL.md', 'assets/workflow.json', 'inner/SKILL.md', 'ok.sh', 'validator.py', 'workflow.yaml'],
    });
    const long = await s.invoke('kit');
    expect(long.model_output.instructions).toBe(long.data.instructions);
  });

  test('serves its files unchanged, and never as HTML', async () => {
    const get = (path: string) => fetch(`${s.url}/v1/skills/kit/files/${encodeURI(path)}`);
    expect(await (await get('references/说明 1.md')).text()).toBe('Näheres');
    expect(Buffer.from(await (await get('assets/logo.bin')).arrayBuffer())).toEqual(
      COLLECTION['kit/assets/logo.bin'],
    );
    expect(Object.fromEntries((await get('assets/page.html')).headers)).toMatchObject({
      'content-type': 'text/plain; charset=utf-8',
      'x-content-type-options': 'nosniff',
    });
  });

  test.each([
    'kit/files/.env',
    'kit/files/config.json',
    'coded/files/exec.js',
    'kit/files/references/linked.md',
    'kit/files/..%2Fouter%2Fok.sh',
    'kit/files/scripts',
  ])('does not serve %s', async (path) => {
    expect(await s.request('GET', `/v1/skills/${path}`)).toMatchObject({
      status: 404,
      body: { error: { code: 'NOT_FOUND' } },
    });
  });
});

describe('a script', () => {
  test.each([
    ['scripts/imports.py', 'sibling root'],
    ['./scripts/relative.py', 'sibling arg'],
    ['scripts/common.js', 'commonjs'],
    ['scripts/module.js', 'module /'],
    ['scripts/typed.ts', 'typed'],
    ['scripts/guarded.ts', 'guarded'],
    ['scripts/sum.sh', '3'],
    ['scripts/calls.sh', '3\ncommonjs'],
    ['scripts/windows.sh', 'arg'],
    ['scripts/daemon.sh', 'started'],
    ['bin/py', 'python'],
    ['bin/js', 'node'],
    ['bin/sh', 'shell'],
  ])('%s runs', async (script, printed) => {
    expect(await run(script, { args: ['arg'] })).toMatchObject({
      data: { exit_code: 0, stdout: `${printed}\n`, stderr: '' },
    });
  });

  test('gets its arguments and input without shell interpretation', async () => {
    const args = ['a b', '$(echo x)', '; ls', '*', '', '-c', '字\n"'];
    const { data } = await run('scripts/echo.py', { args, stdin: 'in\nput' });
    expect(JSON.parse(data.stdout)).toEqual([args, 'in\nput']);
  });

  test('succeeds regardless of its exit code or output encoding', async () => {
    expect(await run('scripts/check.sh')).toMatchObject({
      success: true,
      data: { exit_code: 1, stdout: 'finding\n', stderr: 'one\ntwo\n' },
    });
    expect((await run('scripts/killed.sh')).data.exit_code).toBe(137);
    expect((await run('scripts/bytes.py')).data.stdout).toBe(`${'字'.repeat(100_000)}\uFFFD`);
  });

  test('with a missing package explains the fix without revealing a host path', async () => {
    const { stderr } = (await run('scripts/raise.py')).data;
    expect(stderr).toMatch(/File "scripts\/raise.py".*skillhost deps kit/s);
    expect(stderr).not.toContain(s.folder);
  });

  test.each([
    ['sum.sh', [], 'INVALID_PARAMS', /such as scripts\/sum.sh;/],
    ['../outer/ok.sh', [], 'INVALID_PARAMS', /inside the skill/],
    ['/bin/sh', [], 'INVALID_PARAMS', /inside the skill/],
    ['.env', [], 'INVALID_PARAMS', /inside the skill/],
    ['SKILL.md', [], 'INVALID_PARAMS', /not a script/],
    ['bin/sh', ['a\0b'], 'INVALID_PARAMS', /NUL/],
    ['bin/sh', ['x'.repeat(3_000_000)], 'INVALID_PARAMS', /longer than/],
    ['bin/rare', [], 'UNAVAILABLE', /no-such-interpreter/],
    ['scripts/flood.sh', [], 'RESOURCE_EXCEEDED', /8 MB/],
  ])('%s is rejected (%#)', async (script, args, code, message) => {
    expect((await run(script, { args })).error).toMatchObject({
      code,
      message: expect.stringMatching(message),
    });
  });

  test.skipIf(!inject('canConfine'))('cannot read outside its skill or modify itself', async () => {
    const { data } = await run('scripts/peek.sh', { args: [join(s.folder, 'secret.txt')] });
    expect(data.stdout).toBe('');
    expect(data.stderr.match(/Permission denied/g)).toHaveLength(2);
  });

  test('uses the settings of a skill.yaml next to SKILL.md', async () => {
    expect((await s.invoke('granted', { script: 'key.sh' })).data).toMatchObject({
      stdout: '13\n',
      stderr: 'bad key ***\n',
    });
    expect((await s.invoke('granted')).success).toBe(true);
    expect((await s.invoke('slow', { script: 'wait.sh' })).error.code).toBe('TIMEOUT');
    expect((await s.invoke('outer', { script: 'ok.sh' })).data.stdout).toBe('ok\n');
    expect((await s.invoke('coded')).data).toBe('handled');
  });
});

describe('passing files between calls', () => {
  const STEPS = ['scripts/unpack.sh', 'scripts/edit.py', 'scripts/pack.sh'];

  test('over REST, where only changes are listed', async () => {
    let fileArguments: object = { files: { 'in.txt': 'draft' } };
    let result: any;
    const listed: string[][] = [];
    for (const script of STEPS) {
      result = (await s.request('POST', '/v1/skills/kit/invoke', { input: { script }, ...fileArguments }))
        .body;
      fileArguments = { files_from: result.id };
      listed.push(result.files.map(({ path }: any) => path).sort());
    }
    expect(listed).toEqual([['doc/_rels/.rels', 'doc/body.txt'], ['doc/body.txt'], ['out.txt']]);
    expect((await s.request('GET', `/v1/invocations/${result.id}/files/in.txt`)).body).toBe('draft');
    expect((await s.request('GET', `/v1/invocations/${result.id}/files/out.txt`)).body).toBe('rel\nDRAFT!');
  });

  const toolCall = async (name: string, input: object) => {
    const calls = [{ type: 'tool_use', id: 'toolu_1', name, input }];
    return JSON.stringify(
      (await s.request('POST', '/v1/tool-calls', { format: 'anthropic', calls })).body.messages,
    );
  };

  test.each([{}, { script: 'bin/sh' }])(
    'a call with %j passes on files that it did not change',
    async (input) => {
      const shown = await toolCall('kit', { ...input, files: [{ path: 'in.txt', text: 'draft' }] });
      const next = { input: { script: STEPS[0] }, files_from: /req_\w+/.exec(shown)?.[0] };
      const { id } = (await s.request('POST', '/v1/skills/kit/invoke', next)).body;
      expect((await s.request('GET', `/v1/invocations/${id}/files/doc/body.txt`)).body).toBe('DRAFT');
    },
  );

  test('an async skill accepts files in a tool call', async () => {
    await s.write({
      'later/SKILL.md': '# Later\n\nShows a file.',
      'later/skill.yaml': 'mode: async',
      'later/show.py': 'print(open("in.txt").read())',
    });
    const accepted = await toolCall('later', {
      script: 'show.py',
      files: [{ path: 'in.txt', text: 'draft' }],
    });
    await expect.poll(() => toolCall('get_result', { id: /req_\w+/.exec(accepted)?.[0] })).toContain('draft');
  });

  test.each([
    ['tool calls', (input: object) => toolCall('kit', input)],
    [
      'MCP',
      async (input: object) => {
        const client = new Client({ name: 'test', version: '1' });
        await client.connect(new StreamableHTTPClientTransport(new URL(`${s.url}/mcp`)));
        return (await client.callTool({ name: 'kit', arguments: { ...input } }).finally(() => client.close()))
          .content;
      },
    ],
  ])('over %s, using only what the model sees', async (_edge, call) => {
    let fileArguments: object = { files: [{ path: 'in.txt', text: 'draft' }] };
    let modelOutput = '';
    for (const script of STEPS) {
      modelOutput = JSON.stringify(await call({ script, ...fileArguments }));
      fileArguments = { files_from: /req_\w+/.exec(modelOutput)?.[0] };
    }
    expect(modelOutput).toContain('DRAFT!');
  });
});
