import { existsSync, openSync, readSync } from 'node:fs';

const LIST = `/proc/self/task/${process.pid}/children`;
const list = existsSync(LIST) ? openSync(LIST, 'r') : undefined;
const firstByte = Buffer.alloc(1);

/** The worker adopts orphans, so this sees every process that a call left. Without /proc it sees none. */
export function hasChildren(): boolean {
  return list !== undefined && readSync(list, firstByte, 0, 1, 0) > 0;
}
