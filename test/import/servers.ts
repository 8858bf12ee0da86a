import { join } from 'node:path';
import { packageRoot } from '../../src/core/files.ts';

/** The command of one of the official servers, which are development dependencies. */
export function official(name: string, ...args: string[]) {
  return [
    'node',
    join(packageRoot, 'node_modules/@modelcontextprotocol', `server-${name}`, 'dist/index.js'),
    ...args,
  ];
}

const tool = (name: string, more = {}) => ({
  name,
  description: `The ${name} tool.`,
  inputSchema: { type: 'object' },
  ...more,
});
const readOnly = { annotations: { readOnlyHint: true } };

export const TOOLS = [
  tool('state', readOnly),
  tool('hang', readOnly),
  tool('echo', { ...readOnly, inputSchema: { type: 'object', properties: { id: { type: 'integer' } } } }),
  tool('separators', readOnly),
  tool('crash'),
  tool('fail'),
  tool('reject'),
];

/** A stdio server with no dependencies. Its `echo` returns the arguments' own text, so no digit is lost in it. */
export function plainServer(tools: object[] = TOOLS) {
  return `
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
const write = (id, members) => console.log('{"jsonrpc":"2.0","id":' + id + ',' + members + '}');
const state = { pid: process.pid, child: spawn('sleep', ['600']).pid, calls: 0, cancelled: 0, token: process.env.TOKEN };
console.log('Starting, and saying so on standard output');
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const answer = (result) => write(id, '"result":' + JSON.stringify(result));
  if (method === 'initialize')
    answer({ protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'plain', version: '1' } });
  if (method === 'tools/list') answer({ tools: ${JSON.stringify(tools)} });
  if (method === 'notifications/cancelled') state.cancelled++;
  if (method !== 'tools/call') continue;
  state.calls++;
  if (params.name === 'crash') process.exit(3);
  else if (params.name === 'echo') write(id, '"result":{"content":[],"structuredContent":' + /"arguments":(\\{.*?\\})/.exec(line)[1] + '}');
  else if (params.name === 'separators') answer({ content: [], structuredContent: { text: 'a\\u2028b\\u2029c' } });
  else if (params.name === 'fail') answer({ isError: true, content: [{ type: 'text', text: 'No such order, with ' + state.token }] });
  else if (params.arguments?.late) write(id, '"error":{"code":-32602,"message":"Invalid structured content for tool reject"}');
  else if (params.name === 'reject') write(id, '"error":{"code":-32602,"message":"Bad arguments"}');
  else if (params.name !== 'hang') answer({ content: [], structuredContent: state });
}
process.exit();`;
}
