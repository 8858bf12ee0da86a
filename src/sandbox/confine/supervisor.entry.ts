import type { Socket } from 'node:net';
import { messageOf } from '../../core/errors.ts';
import type { Spawner } from './kernel/spawner.ts';
import { killGroup, type SupervisorEvent, type SupervisorRequest } from './supervisor-protocol.ts';

// The supervisor process. It starts confined workers, and kills every worker's process group when the server
// exits for any reason.

const groups = new Set<number>();
let loadingSpawner: Promise<Spawner> | undefined;

process.on('exit', () => groups.forEach(killGroup));
process.on('disconnect', () => process.exit());
// A service manager sends these to every process of the service. Ignore them so that the server can drain.
for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => {});

process.on('message', (message: SupervisorRequest) => {
  if (message.type === 'launch')
    start(message).catch((error) => send({ type: 'failed', id: message.id, reason: messageOf(error) }));
  else if (message.type === 'watch') groups.add(message.pid);
  else groups.delete(message.pid);
});

async function start({ id, launch, highestAbi }: SupervisorRequest & { type: 'launch' }): Promise<void> {
  // Loaded on demand: with the sandbox off, the native bindings are not needed and may not work.
  loadingSpawner ??= import('./kernel/spawner.ts').then(({ Spawner }) => new Spawner(highestAbi));
  const spawner = await loadingSpawner;
  const { pid, streams, started, exited } = spawner.spawn(launch);
  groups.add(pid);
  void exited.then(() => {
    killGroup(pid);
    groups.delete(pid);
  });
  for (const stream of streams) send({ type: 'stream', id }, stream);
  await started;
  send({ type: 'started', id, pid, abi: spawner.abi });
  send({ type: 'exited', id, exit: await exited });
}

function send(message: SupervisorEvent, stream?: Socket): void {
  // A send fails only if the server has exited, which the `disconnect` handler deals with.
  process.send?.(message, stream, {}, () => {});
}
