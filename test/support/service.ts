import { EventEmitter, on } from 'node:events';
import { join } from 'node:path';
import supertest from 'supertest';
import { inject } from 'vitest';
import { startServer } from '../../src/app/server.ts';
import { readSettings, type Settings } from '../../src/app/settings.ts';
import { parseJson, stringifyJson } from '../../src/core/json.ts';
import { tempFolder, writeFiles, type Files } from './files.ts';

export interface TestOptions {
  skills?: Files;
  settings?: Partial<Settings>;
  env?: Record<string, string>;
  /** Holds `skills/` and `data/`. Pass an earlier service's `folder` to start it again. */
  folder?: string;
}

export type TestService = Awaited<ReturnType<typeof startService>>;

export const ADMIN_KEY = 'test-admin-key';

/** The real service on a free port, built by the function that `serve` uses. */
export async function startService({ skills = {}, settings, env, folder = tempFolder() }: TestOptions = {}) {
  const skillsDir = writeFiles(join(folder, 'skills'), skills);
  const dataDir = settings?.data ?? join(folder, 'data');
  const sandbox = inject('canConfine') ? 'on' : 'off';
  const logs: any[] = [];
  const lines = new EventEmitter().setMaxListeners(0);
  const server = await startServer({
    settings: { ...readSettings({ skills: skillsDir, data: dataDir, port: '0', sandbox }, {}), ...settings },
    env: { PATH: process.env.PATH, HOME: process.env.HOME, SKILLHOST_ADMIN_KEY: ADMIN_KEY, ...env },
    logStream: { write: (line) => void lines.emit('line', logs[logs.push(JSON.parse(line)) - 1]) },
  });
  return {
    ...server,
    ...clientOf(server.url),
    folder,
    skillsDir,
    dataDir,
    logs,
    adminKey: env?.SKILLHOST_ADMIN_KEY ?? ADMIN_KEY,
    /** Changes the skills folder, and resolves once the catalog shows it. */
    async write(files: Files) {
      writeFiles(skillsDir, files);
      await server.service.folders.reload();
    },
    /** The first log line, past or future, that matches. */
    async logged(matches: (line: any) => boolean): Promise<any> {
      const past = logs.find(matches);
      if (past) return past;
      for await (const [line] of on(lines, 'line')) if (matches(line)) return line;
    },
  };
}

/** Each answer is `{status, headers, body}`, with big integers exact. */
export function clientOf(url: string) {
  async function request(method: string, path: string, body?: unknown, headers: Record<string, string> = {}) {
    const response = await fetch(url + path, {
      method,
      headers: { ...(body !== undefined && { 'content-type': 'application/json' }), ...headers },
      body:
        body === undefined || typeof body === 'string' || Buffer.isBuffer(body) ? body : stringifyJson(body),
    });
    const text = await response.text();
    const isJson = response.headers.get('content-type')?.includes('application/json');
    return {
      status: response.status,
      headers: response.headers,
      body: (isJson ? parseJson(text, Infinity) : text) as any,
    };
  }
  return {
    http: supertest(url),
    request,
    admin: (method: string, path: string, body?: unknown, headers?: Record<string, string>) =>
      request(method, path, body, { ...bearer(ADMIN_KEY), ...headers }),
    /** Resolves to the result itself. */
    invoke: async (ref: string, input: unknown = {}, headers?: Record<string, string>) =>
      (await request('POST', `/v1/skills/${encodeURIComponent(ref)}/invoke`, { input }, headers)).body,
  };
}

export function bearer(key: string) {
  return { authorization: `Bearer ${key}` };
}
