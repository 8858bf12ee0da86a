import { appendFileSync, readFileSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { processTree } from '../../src/sandbox/proc.ts';
import { ADMIN, type Server } from '../harness/servers.ts';

/** Edits a skill, kills workers and holds connections open, until the returned function is called. */
export function disturb(server: Server, skillsRoot: string): () => { reloads: number; kills: number } {
  const done = { reloads: 0, kills: 0 };
  const timers = [
    setInterval(
      () => appendFileSync(join(skillsRoot, 'skill-0', 'skill.yaml'), `# ${++done.reloads}\n`),
      5000,
    ),
    setInterval(() => (done.kills += killOneWorker(server)), 2000),
  ];
  // The server must cut these itself: they are never closed from here.
  for (let count = 0; count < 100; count++) slowClient(server, count % 2 === 0).unref();
  return () => (timers.forEach(clearInterval), done);
}

function killOneWorker({ pid }: Server): number {
  try {
    const workers = processTree(pid, 1000, 'all').filter((each) =>
      readFileSync(`/proc/${each}/cmdline`, 'utf8').includes('/guest/'),
    );
    const chosen = workers[Math.floor(Math.random() * workers.length)];
    return chosen && process.kill(chosen, 'SIGKILL') ? 1 : 0;
  } catch {
    // It ended by itself first.
    return 0;
  }
}

function slowClient({ url }: Server, sendsHead: boolean): Socket {
  const socket = connect(Number(new URL(url).port), '127.0.0.1')
    .on('error', () => undefined)
    .resume();
  const head =
    'POST /v1/skills/split/invoke HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n';
  if (sendsHead)
    socket.write(`${head}Authorization: ${ADMIN.authorization}\r\nContent-Length: 1000\r\n\r\n{`);
  return socket;
}
