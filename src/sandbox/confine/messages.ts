import type { Exit, Launch } from '../launch.ts';

export type ToKeeper =
  | { type: 'launch'; id: number; launch: Launch; highestAbi: number }
  /** For a group that the server started itself. */
  | { type: 'watch' | 'forget'; pid: number };

export type FromKeeper =
  /** Comes with a handle, once for each of the descriptors 1, 2 and 3. */
  | { type: 'stream'; id: number }
  | { type: 'started'; id: number; pid: number; abi: number }
  | { type: 'failed'; id: number; reason: string }
  | { type: 'exited'; id: number; exit: Exit };
