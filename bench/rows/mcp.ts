import { interleave, rateRow, type Row } from '../harness/rounds.ts';
import { splitSamples } from '../harness/samples.ts';
import type { Servers } from '../harness/servers.ts';
import { manySkills, writeSkills } from '../harness/skills.ts';

const accept = 'application/json, text/event-stream';
const REVISIONS = {
  '2026-07-28': {
    headers: { 'mcp-method': 'tools/call', 'mcp-name': 'split' },
    _meta: {
      'io.modelcontextprotocol/protocolVersion': '2026-07-28',
      'io.modelcontextprotocol/clientCapabilities': {},
    },
  },
  '2025-11-25': { headers: {}, _meta: undefined },
};

export async function mcp(servers: Servers): Promise<Row[]> {
  const few = await servers.skillhost(writeSkills(manySkills(10)));
  const many = await servers.skillhost(writeSkills(manySkills(1000)));
  const peer = await servers.peer('mcp');
  const rows: Row[] = [];
  for (const [revision, { headers, _meta }] of Object.entries(REVISIONS)) {
    const samples = splitSamples().map((sample) => {
      const params = {
        name: 'split',
        arguments: (JSON.parse(sample.body) as { input: unknown }).input,
        _meta,
      };
      return {
        ...sample,
        path: '/mcp',
        body: JSON.stringify({ jsonrpc: '2.0', id: sample.tag, method: 'tools/call', params }),
      };
    });
    const work = {
      samples,
      connections: 32,
      headers: { accept, 'mcp-protocol-version': revision, ...headers },
    };
    const { ten, sdk, thousand } = await interleave({
      ten: { ...work, url: few.url },
      sdk: { ...work, url: peer.url },
      thousand: { ...work, url: many.url },
    });
    rows.push(rateRow(`MCP ${revision} \`tools/call\`, 10 skills`, ten, "the SDK's server", sdk, 1.2));
    rows.push(rateRow('The same, 1,000 skills', thousand, "the SDK's server", sdk, 1.2));
  }
  return rows;
}
