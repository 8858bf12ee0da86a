import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { run } from '../handlers/split.ts';

const inputSchema = z.object({ tag: z.number().int(), text: z.string() });
const outputSchema = z.object({ tag: z.number().int(), count: z.number().int(), items: z.array(z.string()) });

// The SDK's documented set-up: a server for each request, with the handler in this process.
const handler = toNodeHandler(
  createMcpHandler(() => {
    const server = new McpServer({ name: 'peer', version: '1.0.0' });
    server.registerTool('split', { inputSchema, outputSchema }, (input) => {
      const output = run(input);
      return { content: [{ type: 'text', text: JSON.stringify(output) }], structuredContent: { ...output } };
    });
    return server;
  }),
);
const server = createServer((request, response) => void handler(request, response)).listen(
  0,
  '127.0.0.1',
  () => {
    console.log(JSON.stringify({ url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` }));
  },
);
