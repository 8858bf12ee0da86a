import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';

/** A process to start. Its permissions cannot be widened later. */
export interface LaunchOptions {
  /** An absolute path. */
  command: string;
  args: readonly string[];
  /** The complete environment; nothing is inherited. */
  env: Readonly<Record<string, string>>;
  cwd: string;
  /** Paths that it may access in addition to system files. A writable path is also readable. */
  read: readonly string[];
  write: readonly string[];
  /**
   * A skill's grants, as real paths. A path that now contains a symbolic link is ignored, because a skill may
   * have created the link.
   */
  granted?: { read: readonly string[]; write: readonly string[] };
  /** Folders that it may list, without reading their files. */
  list?: readonly string[];
  sockets: boolean;
  /** The limits that `ResourceMonitor` enforces. The launcher sets much higher kernel limits as a fallback. */
  memoryBytes: number;
  fileBytes: number;
}

/** A started process. It is the leader of a process group that its descendants cannot leave. */
export interface LaunchedProcess {
  readonly pid: number;
  /** Its file descriptor 3. Standard input is empty. */
  readonly channel: Socket;
  /** Its standard output and standard error. */
  readonly output: readonly Readable[];
  readonly exited: Promise<ExitStatus>;
  /** Immediately sends SIGKILL to the whole process group. */
  kill(): void;
}

export interface ExitStatus {
  code: number | null;
  signal: string | null;
}

export interface Launcher {
  readonly confined: boolean;
  readonly landlockAbi?: number;
  launch(launch: LaunchOptions): Promise<LaunchedProcess>;
  close(): Promise<void>;
}
