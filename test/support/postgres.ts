import { execFile, execFileSync } from 'node:child_process';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { reservePort } from './loopback.ts';

export interface Postgres {
  /** Makes an empty database and gives its URL. */
  createDatabase(): Promise<string>;
  /** `immediate` is a crash: no checkpoint, and recovery at the next start. */
  stop(mode?: 'fast' | 'immediate'): Promise<void>;
  start(): Promise<void>;
  /** Stops it and deletes its files. */
  close(): Promise<void>;
}

const DEBIAN_VERSIONS = '/usr/lib/postgresql';

/** A private PostgreSQL cluster on a free loopback port, from Debian's binaries or those on the PATH. */
export async function startPostgres({ fsync = false } = {}): Promise<Postgres> {
  const folder = mkdtempSync(join(tmpdir(), 'skillhost-pg-'));
  const newest = existsSync(DEBIAN_VERSIONS) && Math.max(...readdirSync(DEBIAN_VERSIONS).map(Number));
  const bin = newest ? `${DEBIAN_VERSIONS}/${newest}/bin/` : '';
  // PostgreSQL refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: idOfNobody('-u'), gid: idOfNobody('-g') } : undefined;
  if (user) chownSync(folder, user.uid, user.gid);
  const run = async (program: string, ...args: string[]): Promise<void> => {
    const env = { PATH: process.env.PATH, LC_ALL: 'C', PGDATA: join(folder, 'data') };
    await promisify(execFile)(bin + program, args, { ...user, cwd: folder, env });
  };

  const port = await reservePort();
  const urlOf = (database: string): string => `postgres://skillhost@127.0.0.1:${port}/${database}`;
  // Without fsync it still survives its own crash, though not the machine's, and restarts far sooner.
  const options = `-c fsync=${fsync} -p ${port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=`;
  const start = () => run('pg_ctl', 'start', '--wait', '--log', join(folder, 'log'), '--options', options);
  const stop = (mode = 'fast') => run('pg_ctl', 'stop', '--wait', '--mode', mode);
  await run('initdb', '--username=skillhost', '--auth=trust', '--encoding=UTF8', '--no-sync');
  await start();

  let databases = 0;
  return {
    start,
    stop,
    async createDatabase() {
      const name = `test_${++databases}`;
      const client = new pg.Client(urlOf('postgres'));
      await client.connect();
      await client.query(`create database ${name}`).finally(() => client.end());
      return urlOf(name);
    },
    async close() {
      if (existsSync(join(folder, 'data/postmaster.pid'))) await stop('immediate');
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

function idOfNobody(flag: '-u' | '-g'): number {
  return Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
}
