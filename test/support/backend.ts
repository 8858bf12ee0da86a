import { EventEmitter, once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import { listenOnLoopback } from './loopback.ts';

export type Backend = Awaited<ReturnType<typeof startBackend>>;

/**
 * What skills under test fetch, so that a test can count their calls and order them without a clock.
 * `/count/NAME` answers how often it was asked, `/hold/NAME` answers once released, `/reset/NAME` drops the
 * connection the first time.
 */
export async function startBackend() {
  const hits = new Map<string, number>();
  const held = new Map<string, ServerResponse[]>();
  const released = new Set<string>();
  const events = new EventEmitter().setMaxListeners(0);
  const server = createServer((request, response) => {
    const [, kind, name = ''] = (request.url ?? '').split('/');
    const count = (hits.get(name) ?? 0) + 1;
    hits.set(name, count);
    if (kind === 'reset' && count === 1) request.socket.resetAndDestroy();
    else if (kind === 'hold' && !released.has(name)) held.set(name, [...(held.get(name) ?? []), response]);
    else response.setHeader('connection', 'close').end(String(count));
    events.emit('hit');
  });
  const host = `127.0.0.1:${await listenOnLoopback(server)}`;
  return {
    url: `http://${host}`,
    /** Manifest lines: to read from it, and to write to it, which is an effect. */
    reads: `permissions: {network: ["${host}"]}`,
    writes: `permissions: {network: [{host: "${host}", methods: [GET, POST]}]}`,
    hits: (name: string) => hits.get(name) ?? 0,
    async reached(name: string, count = 1): Promise<void> {
      while ((hits.get(name) ?? 0) < count) await once(events, 'hit');
    },
    release(name: string): void {
      released.add(name);
      for (const response of held.get(name) ?? []) response.end('0');
    },
    close(): void {
      server.close().closeAllConnections();
    },
  };
}
