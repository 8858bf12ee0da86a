// The API that fetching skills call: `/TAG/MS` answers with that tag after that many milliseconds.
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

const server = createServer((request, response) => {
  const [, tag, ms] = (request.url ?? '').split('/').map(Number);
  const answer = (): void =>
    void response.setHeader('content-type', 'application/json').end(JSON.stringify({ tag, waited: ms }));
  if (ms) setTimeout(answer, ms);
  else answer();
}).listen({ host: '127.0.0.1', port: 0, backlog: 4096 }, () =>
  console.log(JSON.stringify({ url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` })),
);
