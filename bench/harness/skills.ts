import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { extname, join } from 'node:path';
import { stringify } from 'yaml';
import { builtFile, packageRoot } from '../../src/core/files.ts';
import { sentence } from './samples.ts';
import { scratchPath } from './scratch.ts';
import { BASE_ENV } from './servers.ts';

export interface BenchSkill {
  id: string;
  /** A file in `handlers/`; absent for a workflow. */
  handler?: string;
  manifest?: Record<string, unknown>;
}

const integer = { type: 'integer' };
const object = (properties: object): object => ({
  type: 'object',
  properties,
  required: Object.keys(properties),
});
const splitSchemas = {
  input_schema: object({ tag: integer, text: { type: 'string', description: 'The text to split.' } }),
  output_schema: object({
    tag: integer,
    count: integer,
    items: { type: 'array', items: { type: 'string' } },
  }),
};

export const SCHEMAS: Record<string, object> = {
  'split.ts': splitSchemas,
  'split.py': splitSchemas,
  'wait.ts': { input_schema: object({ tag: integer, ms: integer }), output_schema: object({ tag: integer }) },
  'compute.ts': {
    input_schema: object({ tag: integer, rounds: integer }),
    output_schema: object({ tag: integer }),
  },
};

export const SPLIT: BenchSkill = { id: 'split', handler: 'split.ts' };

export function manySkills(count: number): BenchSkill[] {
  return Array.from({ length: count }, (_, at) => (at === 0 ? SPLIT : { ...SPLIT, id: `split_${at}` }));
}

/** An `http` skill for the `upstream` peer. */
export function apiSkill(url: string): BenchSkill {
  const http = { url: `${url}/{{request.tag}}/{{request.ms}}` };
  return { id: 'api', manifest: { ...SCHEMAS['wait.ts'], http, permissions: { network: [url] } } };
}

export const EVERYTHING = join(
  packageRoot,
  'node_modules/@modelcontextprotocol/server-everything/dist/index.js',
);

/** Adds the tools of the reference server as `stdio_*`, and those of the `mcp` peer as `http_*`. */
export function importMcpServers(root: string, peerUrl: string): void {
  const command = [builtFile('cli.js'), 'import', 'mcp', '--out', root, '--data', scratchPath()];
  for (const source of [
    ['stdio', '--', 'node', EVERYTHING],
    ['http', '--url', peerUrl],
  ])
    execFileSync(process.execPath, [...command, ...source], { env: BASE_ENV });
}

/** Returns the skills root. */
export function writeSkills(skills: BenchSkill[]): string {
  const root = scratchPath();
  for (const [at, { id, handler, manifest }] of skills.entries()) {
    const folder = join(root, `skill-${at}`);
    const description = `Handles topic${at} and area${at % 97}: ${sentence()} Use it for ${sentence()} Not for ${sentence()}`;
    mkdirSync(folder, { recursive: true });
    const fields = {
      id,
      version: '1.0.0',
      description,
      tags: [`group${at % 20}`],
      ...SCHEMAS[handler ?? ''],
      ...manifest,
    };
    writeFileSync(join(folder, 'skill.yaml'), stringify(fields, { aliasDuplicateObjects: false }));
    if (handler)
      copyFileSync(
        new URL(`../handlers/${handler}`, import.meta.url),
        join(folder, `exec${extname(handler)}`),
      );
  }
  return root;
}
