import { createServer, type IncomingHttpHeaders } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { listenOnLoopback } from '../support/loopback.ts';

export interface Reply {
  status?: number;
  headers?: Record<string, string>;
  body?: string | Buffer;
}

/** An API that records its requests, and answers each with the next of `replies`, or else with `{"ok":true}`. */
export async function startUpstream() {
  const requests: { method: string; url: string; headers: IncomingHttpHeaders; body: Buffer }[] = [];
  const replies: Reply[] = [];
  const server = createServer((request, response) => {
    void buffer(request).then((received) => {
      requests.push({ method: request.method!, url: request.url!, headers: request.headers, body: received });
      const { status = 200, headers, body = '{"ok":true}' } = replies.shift() ?? {};
      response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(body);
    });
  });
  const url = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  return {
    url,
    requests,
    replies,
    get last() {
      return requests.at(-1)!;
    },
    reset: () => void (requests.length = replies.length = 0),
    close() {
      server.close().closeAllConnections();
    },
  };
}

export type Upstream = Awaited<ReturnType<typeof startUpstream>>;
