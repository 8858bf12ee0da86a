import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { packageRoot } from '../../src/core/files.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { type ModelServer, startModelServer } from '../support/model-server.ts';
import { startService, type TestService } from '../support/service.ts';

const page = readFileSync(join(packageRoot, 'docs/connecting.md'), 'utf8');
const snippets = [...page.matchAll(/^## (.+)\n\n```(\w+)\n([^]*?)```/gm)].map((match) => match.slice(1));
const hasCurl = await promisify(execFile)('curl', ['--version']).then(Boolean, () => false);
const commands: Record<string, string[]> = {
  sh: ['sh', '-c'],
  python: ['python3', '-c'],
  js: [process.execPath, '--input-type=module', '-e'],
};

// Each mock model calls the skill, then echoes the tool result.
const name = 'review_sentiment';
const input = { text: 'Great phone, I love it' };
const anthropic = createServer(async (request, response) => {
  const [result] = ((await json(request)) as any).messages.at(-1).content;
  const reply =
    result.tool_use_id === 'toolu_1'
      ? { stop_reason: 'end_turn', content: [{ type: 'text', text: result.content }] }
      : {
          stop_reason: 'tool_use',
          content: [
            { type: 'text', text: 'Checking.' },
            { type: 'tool_use', id: 'toolu_1', name, input },
          ],
        };
  response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(reply));
});

let s: TestService;
let openai: ModelServer;
let anthropicPort: number;
beforeAll(async () => {
  s = await startService({ settings: { skills: [join(packageRoot, 'skills')] } });
  openai = await startModelServer(
    { toolCall: { name, arguments: JSON.stringify(input) } },
    ({ body }) => body.messages.at(-1).content,
  );
  anthropicPort = await listenOnLoopback(anthropic);
});
afterAll(() => Promise.all([s.close(), openai.close(), once(anthropic.close(), 'close')]));

test('the page has its five snippets', () => expect(snippets).toHaveLength(5));

test.for(snippets)('the snippet for %s works', async ([, language = '', code = ''], { skip }) => {
  skip(language === 'sh' && !hasCurl, 'curl is not installed');
  const [command = '', ...flags] = commands[language] ?? [];
  const env = {
    PATH: process.env.PATH,
    HOME: process.env.HOME,
    MODEL: 'scripted',
    OPENAI_BASE_URL: openai.url,
    OPENAI_API_KEY: 'scripted',
    ANTHROPIC_BASE_URL: `http://127.0.0.1:${anthropicPort}`,
    ANTHROPIC_API_KEY: 'scripted',
  };
  const source = code.replaceAll('http://127.0.0.1:8080', s.url);
  const { stdout } = await promisify(execFile)(command, [...flags, source], { cwd: packageRoot, env });
  expect(stdout).toMatch(/sentiment\W+positive/);
});
