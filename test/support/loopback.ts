import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';

/** Resolves to the port that the system chose. */
export async function listenOnLoopback(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

/**
 * A port on which nothing listens, and which the system gives to nobody else until this process ends. An open
 * connection holds it. A server that asks for it by number can still listen on it.
 */
export async function reservePort(): Promise<number> {
  const server = createServer();
  const port = await listenOnLoopback(server);
  const client = connect(port, '127.0.0.1');
  const [accepted] = (await once(server, 'connection')) as [Socket];
  server.close();
  for (const socket of [client, accepted]) socket.unref();
  return port;
}
