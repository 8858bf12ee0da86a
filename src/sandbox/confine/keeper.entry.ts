import type { Socket } from 'node:net';
import { messageOf } from '../../core/errors.ts';
import type { Spawner } from './kernel/confined-process.ts';
import { killGroup, type SupervisorEvent, type SupervisorRequest } from './supervisor-protocol.ts';

// The keeper: a small process that starts confined workers, and kills every worker's group when the server
// goes, however it goes.

const groups = new Set<number>();
let spawner: Promise<Spawner> | undefined;

process.on('exit', () => groups.forEach(killGroup));
process.on('disconnect', () => process.exit());
// A service manager sends these to every process of the service, and the server still has calls to finish.
for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => {});

process.on('message', (message: SupervisorRequest) => {
  if (message.type === 'launch')
    start(message).catch((error) => send({ type: 'failed', id: message.id, reason: messageOf(error) }));
  else if (message.type === 'watch') groups.add(message.pid);
  else groups.delete(message.pid);
});

async function start({ id, launch, highestAbi }: SupervisorRequest & { type: 'launch' }): Promise<void> {
  spawner ??= import('./kernel/confined-process.ts').then(({ Spawner }) => new Spawner(highestAbi));
  const ready = await spawner;
  const { pid, streams, started, exited } = ready.spawn(launch);
  groups.add(pid);
  void exited.then(() => {
    killGroup(pid);
    groups.delete(pid);
  });
  for (const stream of streams) send({ type: 'stream', id }, stream);
  await started;
  send({ type: 'started', id, pid, abi: ready.abi });
  send({ type: 'exited', id, exit: await exited });
}

function send(message: SupervisorEvent, stream?: Socket): void {
  // A failure to send means that the server has gone, and `disconnect` follows.
  process.send?.(message, stream, {}, () => {});
}
