import { Client, StreamableHTTPClientTransport, type Transport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { timeCall } from '../harness/load.ts';
import { median, repeat, ROUNDS, type Row } from '../harness/rounds.ts';
import { sample } from '../harness/samples.ts';
import { scratchPath } from '../harness/scratch.ts';
import type { Servers } from '../harness/servers.ts';
import { EVERYTHING, importMcpServers } from '../harness/skills.ts';

const CALLS = 500;
const MOST_ADDED_MS = 2;

/** One call at a time: through REST and an imported server, against the official client and the same server. */
export async function importedMcp(servers: Servers): Promise<Row[]> {
  const [root, peer] = [scratchPath(), await servers.peer('mcp')];
  importMcpServers(root, peer.url);
  const { url } = await servers.skillhost(root);

  const compare = async (
    server: string,
    transport: Transport,
    name: string,
    input: object,
    answer: string,
  ): Promise<Row> => {
    const client = new Client({ name: 'bench', version: '1' }, { versionNegotiation: { mode: 'auto' } });
    await client.connect(transport);
    const request = {
      ...sample(`${server}_${name}`, { tag: 0 }, null),
      body: JSON.stringify({ input }),
      answer,
    };
    const callDirectly = async (): Promise<number> => {
      const start = performance.now();
      const result = JSON.stringify(await client.callTool({ name, arguments: { ...input } }));
      if (!result.includes(answer)) throw new Error(`Wrong answer from ${name}: ${result}`);
      return performance.now() - start;
    };
    const rounds: [ours: number, direct: number][] = [];
    for (let round = 0; round <= ROUNDS; round++)
      rounds.push([
        median(await repeat(CALLS, () => timeCall(url, request))),
        median(await repeat(CALLS, callDirectly)),
      ]);
    await client.close();
    // The first round warms both up.
    const typical = (figure: (ours: number, direct: number) => number): number =>
      median(rounds.slice(1).map((round) => figure(...round)));
    const [ours, direct] = [typical((ms) => ms), typical((_ours, ms) => ms)];
    return {
      work: `A call through an imported MCP server, over ${server}`,
      measured: `${typical((a, b) => a / b).toFixed(1)}× the time of a direct call (${ours.toFixed(2)} against ${direct.toFixed(2)} ms)`,
      goal: `${MOST_ADDED_MS} ms more`,
      met: typical((a, b) => a - b) <= MOST_ADDED_MS,
    };
  };
  const stdio = new StdioClientTransport({ command: process.execPath, args: [EVERYTHING], stderr: 'ignore' });
  const http = new StreamableHTTPClientTransport(new URL(peer.url));
  return [
    await compare('stdio', stdio, 'echo', { message: 'hello' }, 'Echo: hello'),
    await compare('http', http, 'split', { tag: 7, text: 'One. Two.' }, '"tag":7'),
  ];
}
