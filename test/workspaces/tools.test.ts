import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { signatureOf } from '../../src/tools/signatures.ts';
import type { TestService } from '../support/service.ts';
import { cannotConfine, createWorkspace, startWithWorkspaces } from './support.ts';

const NAMES = ['run_code', 'write_file', 'edit_file', 'view_file'];
const PNG = Buffer.from('89504e470d0a1a0a0000000d494844520000000100000001', 'hex').toString('base64');

describe.skipIf(cannotConfine)('the workspace tools', () => {
  let s: TestService;
  beforeAll(async () => void (s = await startWithWorkspaces()));
  afterAll(() => s.close());

  const send = async (
    format: string,
    calls: object[],
    workspace?: string,
    headers?: Record<string, string>,
  ) => (await s.request('POST', '/v1/tool-calls', { format, calls, workspace }, headers)).body.messages;
  const toolUse = (name: string, input: object) => ({ type: 'tool_use', id: 'a', name, input });
  const block = async (name: string, input: object, workspace?: string) =>
    (await send('anthropic', [toolUse(name, input)], workspace))[0].content[0];
  const call = async (name: string, input: object, workspace?: string) =>
    JSON.parse((await block(name, input, workspace)).content);

  test.each(['openai', 'openai-responses', 'anthropic', 'gemini'])('are listed for %s', async (format) => {
    const listed = async (query: string) => {
      const { tools } = (await s.request('GET', `/v1/tools?format=${format}&${query}`)).body;
      return (tools[0].functionDeclarations ?? tools).map((tool: any) => (tool.function ?? tool).name);
    };
    for (const query of ['', 'meta=true', 'strict=true'])
      expect((await listed(query)).slice(-4)).toEqual(NAMES);
    expect(await listed('workspaces=false')).not.toContain('run_code');
  });

  test('calls in one response run in order and share a new workspace, which a repeat does not make again', async () => {
    const calls = [
      toolUse('write_file', { path: 'a.py', content: 'print("first")' }),
      toolUse('edit_file', { path: './a.py', old_string: 'first', new_string: 'second $&' }),
      toolUse('run_code', { language: 'bash', code: `python a.py; skill add '{"a": 1}' >> sums` }),
      toolUse('view_file', { path: 'sums' }),
    ];
    const results = async () =>
      (await send('anthropic', calls, undefined, { 'idempotency-key': 'k' }))[0].content.map(
        ({ content }: any) => JSON.parse(content),
      );
    const first = await results();
    const { workspace } = first[0];
    expect(first).toMatchObject([
      { workspace: expect.stringMatching(/^ws_/), path: 'a.py' },
      { workspace, path: 'a.py' },
      {
        workspace,
        exit_code: 0,
        stdout: 'second $&\n',
        files: [{ path: 'sums' }],
        skill_calls: { total: 1, failed: 0 },
      },
      { workspace, content: '{"sum": 1}\n', next_offset: null },
    ]);
    expect(await results()).toEqual(first);
    expect((await call('view_file', { path: '.' })).workspace).not.toBe(workspace);
  });

  test("strict mode's nulls count as absent, and an error names the workspace too", async () => {
    const result = await call('run_code', {
      language: 'bash',
      code: ':',
      workspace: null,
      skills: ['nonesuch'],
      timeout: null,
    });
    expect(result).toMatchObject({
      workspace: expect.stringMatching(/^ws_/),
      error: { code: 'SKILL_NOT_FOUND' },
    });
    expect((await call('run_code', { language: 'bash', code: ':', workspace: 'ws_0' })).error.code).toBe(
      'NOT_FOUND',
    );
  });

  test('edit_file needs one exact match, and keeps a BOM and CRLF', async () => {
    const w = await createWorkspace(s, { files: { 'f.txt': '\uFEFFone\r\ntwo\r\ntwo\r\n' } });
    const edit = (old_string: string, new_string: string, replace_all?: boolean) =>
      call('edit_file', { workspace: w.id, path: 'f.txt', old_string, new_string, replace_all });
    expect((await edit('two', '2')).error.message).toContain('2 times');
    for (const old of ['three', '']) expect((await edit(old, '3')).error.code).toBe('INVALID_PARAMS');
    await edit('one\ntwo', '1\n2');
    await edit('two', 'a\nb', true);
    expect(await w.output('python', 'print(open("f.txt", "rb").read())')).toBe(
      String.raw`b'\xef\xbb\xbf1\r\n2\r\na\r\nb\r\n'`,
    );
  });

  test.each([
    ['a\r\nb\r\n', { command: 'str_replace', old_str: '\nb', new_str: '' }, 'a\r\n'],
    ['a\r\nb\nc\n', { command: 'str_replace', old_str: 'b\nc', new_str: 'x\ny' }, 'a\r\nx\ny\n'],
    ['a\rb\r', { command: 'str_replace', old_str: 'a\nb', new_str: 'x\ny' }, 'x\ry\r'],
    ['\uFEFFa\r\n', { command: 'insert', insert_line: 0, insert_text: 'x' }, '\uFEFFx\r\na\r\n'],
    ['a\0b\0', { command: 'str_replace', old_str: 'a', new_str: 'xy' }, 'a\0b\0'],
    ['😀', { command: 'str_replace', old_str: '\uD83D', new_str: 'x' }, '😀'],
  ])('editing %j with %j leaves %j', async (before, input, after) => {
    const w = await createWorkspace(s, { files: { f: before } });
    await block('str_replace_based_edit_tool', { path: 'f', ...input }, w.id);
    const stored = await fetch(`${s.url}/v1/workspaces/${w.id}/files/f`);
    expect(Buffer.from(await stored.arrayBuffer()).toString()).toBe(after);
  });

  test.each(['utf16le', 'latin1'] as const)('a file in %s is neither shown nor changed', async (encoding) => {
    const base64 = Buffer.from('\uFEFFcafé', encoding).toString('base64');
    const w = await createWorkspace(s, { files: { f: { base64 } } });
    for (const result of [
      await call('view_file', { path: 'f' }, w.id),
      await call('edit_file', { path: 'f', old_string: 'c', new_string: 'xy' }, w.id),
    ])
      expect(result.error.message).toContain('not UTF-8');
    expect(await w.output('bash', 'base64 f')).toBe(base64);
  });

  test('view_file pages a file that is too large to edit, and shortens a long line', async () => {
    const w = await createWorkspace(s);
    await w.output(
      'python',
      'open("f", "w").write("a" + "語" * 50_000 + "\\n" + "語\\n" * 3_000_000 + "last")',
    );
    const view = (offset: number) => call('view_file', { path: 'f', offset }, w.id);
    expect(await view(0)).toMatchObject({ content: expect.stringMatching(/^a語{15999}… /), next_offset: 1 });
    expect(await view(220_000)).toMatchObject({ content: '語\n'.repeat(8000), next_offset: 228_000 });
    expect(await view(3e6)).toMatchObject({ content: '語\nlast', total_lines: 3_000_002, next_offset: null });
  });

  test('view_file pages text, lists folders, and takes the paths that code prints', async () => {
    const w = await createWorkspace(s, { skills: ['notes'] });
    const [files, skills] = (
      await w.output('bash', 'mkdir d; seq 10000 > d/n; echo $WORKSPACE $SKILLS_DIR')
    ).split(' ');
    const view = (path: string, rest = {}) => call('view_file', { workspace: w.id, path, ...rest });
    let whole = '';
    for (let offset = 0; offset !== null;) {
      const page = await view('d/n', { offset });
      expect(page.content.length).toBeLessThanOrEqual(16_000);
      [whole, offset] = [whole + page.content, page.next_offset];
    }
    expect(whole).toBe((await w.send('GET', '/files/d/n')).body);
    expect(await view(`${files}/d/n`, { offset: 2, limit: 2 })).toMatchObject({
      content: '3\n4\n',
      total_lines: 10_000,
      next_offset: 4,
    });
    expect((await view('d')).content).toBe('d/n\n');
    expect((await view('$SKILLS_DIR')).content).toBe('notes/SKILL.md\nnotes/scripts/shout.py\n');
    expect((await view(`${skills}/notes/SKILL.md`)).content).toContain('Takes notes.');
    for (const path of ['$SKILLS_DIR/notes/config.json', '/outside/file', '../skills', 'missing'])
      expect(await view(path), path).toHaveProperty('error');
    expect((await call('write_file', { path: '$SKILLS_DIR/notes/x', content: '' }, w.id)).error.code).toBe(
      'PERMISSION_DENIED',
    );
  });

  test('view_file gives an image in every format', async () => {
    const { id } = await createWorkspace(s, { files: { 'page.png': { base64: PNG } } });
    const [name, input] = ['view_file', { path: 'page.png' }];
    const url = `data:image/png;base64,${PNG}`;
    expect((await block(name, input, id)).content[1].source.data).toBe(PNG);
    const chat = await send('openai', [{ id: 'a', function: { name, arguments: input } }], id);
    expect(chat).toMatchObject([{ role: 'tool' }, { role: 'user', content: [{}, { image_url: { url } }] }]);
    const [item] = await send(
      'openai-responses',
      [{ type: 'function_call', call_id: 'a', name, arguments: input }],
      id,
    );
    expect(item.output[1].image_url).toBe(url);
    const [{ parts }] = await send('gemini', [{ name, args: input }], id);
    expect(parts[0].functionResponse.parts[0].inlineData.data).toBe(PNG);
  });

  test('over MCP, with links that can be read', async () => {
    const client = new Client({ name: 'test', version: '1' });
    await client.connect(new StreamableHTTPClientTransport(new URL(`${s.url}/mcp`)));
    onTestFinished(() => client.close());
    expect((await client.listTools()).tools.map(({ name }) => name).slice(-4)).toEqual(NAMES);
    const code = `echo text > 'a b.txt'; echo ${PNG} | base64 -d > z.png`;
    const ran: any = await client.callTool({ name: 'run_code', arguments: { language: 'bash', code } });
    const { workspace } = JSON.parse(ran.content[0].text);
    expect(ran.structuredContent).toMatchObject({ workspace, exit_code: 0 });
    const { uri } = ran.content.find(({ name }: any) => name === 'a b.txt');
    expect((await client.readResource({ uri })).contents).toMatchObject([{ text: 'text\n' }]);
    const many = { workspace, language: 'bash', code: 'touch {1..200}' };
    expect((await client.callTool({ name: 'run_code', arguments: many })).content).toHaveLength(1 + 50);
    const viewed = await client.callTool({ name: 'view_file', arguments: { workspace, path: 'z.png' } });
    expect(viewed.content).toContainEqual({ type: 'image', mimeType: 'image/png', data: PNG });
  });

  test("Anthropic's bash and text editor, only with a workspace", async () => {
    const { id } = await createWorkspace(s);
    const editor = async (input: object) => block('str_replace_based_edit_tool', { path: 'f', ...input }, id);
    const bash = async (input: object) => (await block('bash', input, id)).content;
    await editor({ command: 'create', file_text: 'a\nc' });
    await editor({ command: 'insert', insert_line: 1, insert_text: 'b' });
    await editor({ command: 'insert', insert_line: 3, new_str: 'd\n' });
    await editor({ command: 'str_replace', old_str: 'a\n' });
    expect((await editor({ command: 'view', view_range: [2, -1] })).content).toBe('2: c\n3: d\n');
    for (const input of [
      { command: 'create' },
      { command: 'insert', insert_line: 9, insert_text: 'x' },
      { command: 'undo_edit' },
    ])
      expect((await editor(input)).is_error).toBe(true);
    expect(await bash({ command: 'X=1; cat f; printf oops >&2; false' })).toBe('b\nc\nd\noops\nExit code 1');
    expect(await bash({ command: 'python "$SKILLS_DIR"/notes/scripts/shout.py $X-a' })).toBe('1-A\n');
    expect(await bash({ command: 'ls $SKILLS_DIR/hidden' })).toContain('No such file');
    await bash({ restart: true });
    expect(await bash({ command: 'echo "[$X]"' })).toMatch(/^\[\]\n.*restarted/);
    expect((await call('bash', { command: ':' })).error.code).toBe('SKILL_NOT_FOUND');
  });

  test("OpenAI's shell, unless it is hosted", async () => {
    const { id } = await createWorkspace(s);
    const shell = (action: object, environment: object | null = null) => ({
      type: 'shell_call',
      id: 'x',
      call_id: 'c',
      action,
      environment,
    });
    const commands = shell({
      commands: ['echo a', 'echo b >&2; false'],
      timeout_ms: null,
      max_output_length: 4096,
    });
    expect(await send('openai-responses', [commands], id)).toEqual([
      {
        type: 'shell_call_output',
        call_id: 'c',
        max_output_length: 4096,
        output: [
          { stdout: 'a\n', stderr: '', outcome: { type: 'exit', exit_code: 0 } },
          { stdout: '', stderr: 'b\n', outcome: { type: 'exit', exit_code: 1 } },
        ],
      },
    ]);
    const [stopped] = await send('openai-responses', [shell({ commands: ['sleep 60'], timeout_ms: 50 })], id);
    expect(stopped.output).toMatchObject([{ outcome: { type: 'timeout' } }]);
    expect(await send('openai-responses', [commands])).toEqual([]);
    expect(
      await send('openai-responses', [shell({ commands: [':'] }, { type: 'container_reference' })], id),
    ).toEqual([]);
  });

  test("the program's workspace overrides the model's", async () => {
    const [fixed, other] = [await createWorkspace(s), await createWorkspace(s)];
    await call('write_file', { workspace: other.id, path: 'f', content: '' }, fixed.id);
    expect([await fixed.paths(), await other.paths()]).toEqual([['f'], []]);
  });

  test("signatures, and where a SKILL.md skill's files are", async () => {
    const signature = 'skills.add({a: integer, b?: integer}) -> {sum: integer}';
    expect((await call('describe_skill', { skill: 'add' })).signature).toBe(signature);
    expect((await s.request('GET', '/v1/prompt')).body).toContain(signature);
    for (const { instructions } of [
      await call('notes', {}),
      await call('describe_skill', { skill: 'notes' }),
    ])
      expect(instructions).toMatch(/\$SKILLS_DIR\/notes\/[^]*Run scripts\/shout.py/);
  });
});

test.each([
  [{ type: 'array', items: { enum: ['a', 1, null] } }, 'Array<"a" | 1 | null>'],
  [{ type: ['number', 'null'] }, 'number | null'],
  [
    { type: 'object', additionalProperties: { type: 'array', items: { type: 'string' } } },
    'Record<string, string[]>',
  ],
  [{ properties: { 'a b': {} }, required: ['a b'] }, '{"a b": any}'],
  [
    { anyOf: [{ $ref: '#/$defs/id' }, { type: 'boolean' }], $defs: { id: { type: 'string' } } },
    'string | boolean',
  ],
  [{ type: 'object', properties: { next: { $ref: '#' } } }, `${'{next?: '.repeat(6)}object${'}'.repeat(6)}`],
])('the type of %j', (outputSchema, type) => {
  const skill: any = { id: 'a-b', inputSchema: { type: 'object' }, outputSchema, kind: {} };
  expect(signatureOf(skill)).toBe(`skills["a-b"](object) -> ${type}`);
});
