import { execFileSync, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { describe, expect, test } from 'vitest';
import { ignoreWriteErrors } from '../../src/sandbox/pool/link.ts';
import { tempFolder } from '../support/files.ts';

/** Writes to a socket whose peer has sent a line and closed, before that line has been read. */
async function writeAfterPeerClosed(prepare: (socket: Socket) => void, write: (socket: Socket) => void) {
  const cwd = tempFolder();
  const child = spawn('sh', ['-c', 'echo result >&3; exec 3>&-; : > closed'], {
    cwd,
    stdio: ['ignore', 'ignore', 'ignore', 'pipe'],
  });
  const socket = child.stdio[3] as Socket;
  const seen = { read: '', error: undefined as string | undefined };
  prepare(socket);
  socket.on('data', (chunk) => (seen.read += chunk));
  socket.on('error', (error: NodeJS.ErrnoException) => (seen.error = error.code));
  // This blocks the event loop, so that nothing is read before the write.
  execFileSync('sh', ['-c', 'until [ -e closed ]; do sleep 0.01; done'], { cwd, timeout: 30_000 });
  write(socket);
  await new Promise((resolve) => socket.once('close', resolve));
  return seen;
}

// These test assumptions about Node's streams. If one fails after a Node upgrade, revisit `ignoreWriteErrors`.
describe.each<[string, (socket: Socket) => void]>([
  ['a single write', (socket) => socket.write('a')],
  [
    'buffered writes',
    (socket) => {
      socket.cork();
      socket.write('a');
      socket.write(Buffer.from('b'));
      socket.uncork();
    },
  ],
])('after %s to a closed peer', (_name, write) => {
  test('Node discards the unread data', async () => {
    expect(await writeAfterPeerClosed(() => {}, write)).toEqual({ read: '', error: 'EPIPE' });
  });

  test('ignoreWriteErrors keeps it readable', async () => {
    expect(await writeAfterPeerClosed(ignoreWriteErrors, write)).toEqual({
      read: 'result\n',
      error: undefined,
    });
  });
});
