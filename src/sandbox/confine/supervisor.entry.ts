import { Socket } from 'node:net';
import { messageOf } from '../../core/errors.ts';
import type { Spawner } from './kernel/spawner.ts';
import type { Templates } from './kernel/templates.ts';
import { killGroup, type SupervisorEvent, type SupervisorRequest } from './supervisor-protocol.ts';

// The supervisor process. It starts confined workers and Python templates, and kills all their process groups
// when the server exits for any reason.

interface Starters {
  /** Undefined with the sandbox off. */
  spawner: Spawner | undefined;
  templates: Templates;
}

const groups = new Set<number>();
let starters: Promise<Starters> | undefined;

process.on('exit', () => groups.forEach(killGroup));
process.on('disconnect', () => process.exit());
// A service manager sends these to every process of the service. Ignore them so that the server can drain.
for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => {});

process.on('message', (message: SupervisorRequest) => {
  if (message.type === 'launch')
    start(message).catch((error) => send({ type: 'failed', id: message.id, reason: messageOf(error) }));
  // A failure is reported as a notice, or by the next launch.
  else if (message.type === 'load') (starters ??= loadStarters(message.highestAbi)).catch(() => {});
  else if (message.type === 'warm-up') warmUp(message).catch(() => {});
  else if (message.type === 'watch') groups.add(message.pid);
  else groups.delete(message.pid);
});

async function start({ id, launch, highestAbi }: SupervisorRequest & { type: 'launch' }): Promise<void> {
  const { spawner, templates } = await (starters ??= loadStarters(highestAbi));
  const child = await (launch.template ? templates.fork(launch, launch.template) : spawner!.spawn(launch));
  for (const fd of child.streams) send({ type: 'stream', id }, new Socket({ fd, readable: false }));
  send({ type: 'started', id, pid: child.process.pid, abi: spawner?.abi });
  send({ type: 'exited', id, exit: await child.process.exited });
}

async function warmUp({
  command,
  template,
  highestAbi,
}: SupervisorRequest & { type: 'warm-up' }): Promise<void> {
  const { templates } = await (starters ??= loadStarters(highestAbi));
  await templates.base(command, template, { sockets: false });
}

/** Loaded on demand: with the sandbox off, the native bindings are optional and may not work. */
async function loadStarters(highestAbi: number | undefined): Promise<Starters> {
  const [{ Children }, { Spawner }, { Templates }] = await Promise.all([
    import('./kernel/children.ts'),
    import('./kernel/spawner.ts'),
    import('./kernel/templates.ts'),
  ]);
  const children = new Children(groups);
  const spawner = highestAbi === undefined ? undefined : new Spawner(children, highestAbi);
  return { spawner, templates: new Templates(children, spawner, send) };
}

function send(message: SupervisorEvent, stream?: Socket): void {
  // A send fails only if the server has exited, which the `disconnect` handler deals with.
  process.send?.(message, stream, {}, () => {});
}
