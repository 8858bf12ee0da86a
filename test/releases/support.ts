import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { Header, type HeaderData } from 'tar';
import { ZipFile } from 'yazl';
import { codeSkill, type Files } from '../support/files.ts';
import { bearer, type clientOf } from '../support/service.ts';

type Client = ReturnType<typeof clientOf>;

/** A skill that returns its version, or the result of `body`. */
export function versioned(
  id: string,
  version: string,
  body = `return { v: '${version}' };`,
  manifest = '',
): Files {
  const code = `export async function run(input, ctx) { ${body} }`;
  return codeSkill(id, code, `version: ${version}\n${manifest}`, `${id}-${version}`);
}

export function workflow(id: string, version: string, ...steps: string[]): Files {
  const text = `id: ${id}\nversion: ${version}\ndescription: A flow.\nsteps:\n${steps.map((ref) => `  - skill: "${ref}"\n`).join('')}`;
  return { [`${id}-${version}/skill.yaml`]: text };
}

/** `raw` entries are written unchanged, so they can be invalid. */
export function tarGz(files: Files, ...raw: HeaderData[]): Buffer {
  const entry = (data: HeaderData, content = Buffer.alloc(0)) => {
    const header = new Header({
      type: 'File',
      mode: 0o644,
      size: content.length,
      mtime: new Date(0),
      ...data,
    });
    header.encode();
    return [header.block!, content, Buffer.alloc(-content.length & 511)];
  };
  const plain = Object.entries(files).flatMap(([path, content]) =>
    entry({ path }, Buffer.from(content ?? '')),
  );
  return gzipSync(Buffer.concat([...plain, ...raw.flatMap((data) => entry(data)), Buffer.alloc(1024)]), {
    level: 1,
  });
}

export function zip(files: Files, modes: Record<string, number> = {}): Promise<Buffer> {
  const archive = new ZipFile();
  for (const [path, content] of Object.entries(files))
    archive.addBuffer(Buffer.from(content ?? ''), path, { mode: modes[path] ?? 0o100644 });
  archive.end();
  return buffer(archive.outputStream);
}

/** A client for the admin API. Every method except `upload` and `served` throws on an error response. */
export function operate(service: Client) {
  const upload = (archive: Buffer, query = '') =>
    service.admin('POST', `/v1/skills${query}`, archive, { 'content-type': 'application/gzip' });
  const must = async (response: ReturnType<Client['admin']>) => {
    const { status, body } = await response;
    if (status >= 300) throw new Error(`${status}: ${body.error.message}`);
    return body;
  };
  return {
    upload,
    get: (path: string) => must(service.admin('GET', path)),
    post: (path: string, body?: object) => must(service.admin('POST', path, body)),
    publish: (files: Files) => must(upload(tarGz(files))),
    release: (id: string, body: object) => must(service.admin('PUT', `/v1/skills/${id}/release`, body)),
    rollback: (id: string) => must(service.admin('POST', `/v1/skills/${id}/rollback`)),
    /** Resolves to the agent's headers. */
    agent: async (name: string, skills: Record<string, string>) =>
      bearer((await must(service.admin('PUT', `/v1/agents/${name}`, { skills }))).key),
    /** Returns the version that served the call, or the error code. */
    async served(ref: string, headers: Record<string, string> = {}): Promise<string> {
      const result = await service.invoke(ref, {}, { ...API, ...headers });
      return result.success ? result.version : result.error.code;
    },
  };
}

export const API_ENV = { SKILLHOST_API_KEY: 'test-api-key' };
export const API = bearer(API_ENV.SKILLHOST_API_KEY);
