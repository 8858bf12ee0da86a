import { readdirSync, readlinkSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import type { LaunchedProcess } from '../launch.ts';
import { processTree } from '../proc.ts';

/** A request that a process sent just before it exited may not have been read yet. */
const EXITED_MS = 5000;

/** Tells whether a loopback connection comes from a worker with `network: true`, or from one of its children. */
export class SocketOwners {
  readonly #workers = new Set<LaunchedProcess>();
  readonly #verdicts = new WeakMap<Socket, Promise<boolean>>();

  add(worker: LaunchedProcess): void {
    this.#workers.add(worker);
    void worker.exited.then(() => setTimeout(() => this.#workers.delete(worker), EXITED_MS).unref());
  }

  /** `connection` is the accepting end. While no worker can open sockets, it answers without a promise. */
  isFromWorker(connection: Socket): Promise<boolean> | false {
    let verdict = this.#verdicts.get(connection);
    if (!verdict && this.#workers.size > 0)
      this.#verdicts.set(connection, (verdict = this.#check(connection)));
    return verdict ?? false;
  }

  async #check(connection: Socket): Promise<boolean> {
    // The descriptors are read first. A socket that is closed in between then shows as closed, not as a stranger's.
    const pids = [...this.#workers].flatMap(({ pid }) => processTree(pid, Infinity, 'all'));
    const held = new Set(pids.flatMap(openFilesOf));
    const inode = await peerInode(connection);
    // The owner of a closed socket is unknown, so it may have been a worker.
    return inode === undefined ? connection.destroyed : inode === '0' || held.has(`socket:[${inode}]`);
  }
}

function openFilesOf(pid: number): string[] {
  const folder = `/proc/${pid}/fd`;
  return unlessGone(() => readdirSync(folder)).flatMap((fd) =>
    unlessGone(() => [readlinkSync(`${folder}/${fd}`)]),
  );
}

function unlessGone(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    return [];
  }
}

/** The inode of the connecting socket, from the kernel's table: `ADDRESS:PORT ADDRESS:PORT`, six columns, and it. */
async function peerInode({ remotePort = 0, localPort = 0 }: Socket): Promise<string | undefined> {
  const [from, to] = [remotePort, localPort].map((port) => port.toString(16).padStart(4, '0'));
  const row = new RegExp(`: \\w+:${from} \\w+:${to}(?: +\\S+){6} +(\\d+)`, 'i');
  for (const table of ['tcp', 'tcp6']) {
    const inode = row.exec(await readFile(`/proc/net/${table}`, 'latin1').catch(() => ''))?.[1];
    if (inode !== undefined) return inode;
  }
  return undefined;
}
