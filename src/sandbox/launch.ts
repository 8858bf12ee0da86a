import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';

/** A process to start, with all the rights that it will ever have. */
export interface LaunchOptions {
  /** An absolute path. */
  command: string;
  args: readonly string[];
  /** The whole environment. */
  env: Readonly<Record<string, string>>;
  cwd: string;
  /** Paths beyond the system's own files. A writable path is readable too. */
  read: readonly string[];
  write: readonly string[];
  /** A skill's grants, as real paths. One that now leads through a link grants nothing: a skill may have made it. */
  granted?: { read: readonly string[]; write: readonly string[] };
  /** Folders whose names may be listed, and no more. */
  list?: readonly string[];
  sockets: boolean;
  /** The limits that the pool's monitor holds. The launcher sets kernel backstops well above them. */
  memoryBytes: number;
  fileBytes: number;
}

/** A started process. It leads a process group, which nothing that it starts can leave. */
export interface LaunchedProcess {
  readonly pid: number;
  /** Its descriptor 3. Standard input is empty. */
  readonly channel: Socket;
  /** Its standard output and standard error. */
  readonly output: readonly Readable[];
  readonly exited: Promise<ExitStatus>;
  /** Sends SIGKILL to the whole group, at once. */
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
