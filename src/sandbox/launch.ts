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
  /** The system files that it may read. The launcher sets this, to the same list every time. */
  system?: readonly string[];
  /** Folders that it may list, without reading their files. */
  list?: readonly string[];
  sockets: boolean;
  /**
   * By default, a Unix socket cannot be created. `inert`: it can, but never connects, which is enough for
   * LibreOffice; this has no effect with `sockets`. `browser`: it works inside `write`, as Chromium needs.
   */
  unixSockets?: 'inert' | 'browser';
  /** The limits that `ResourceMonitor` enforces. The launcher sets much higher kernel limits as a fallback. */
  memoryBytes: number;
  fileBytes: number;
  /** Fork the process from a Python template if possible. `args` must then be a file and its arguments. */
  template?: TemplateOptions;
}

export interface TemplateOptions {
  /** The part of `env` that Python reads when it starts. All skills share the template, so it holds no secret. */
  env: Readonly<Record<string, string>>;
  preload?: Preload;
}

/** Imports to hold in a template of the skill's own, which has the same permissions as the launch. */
export interface Preload {
  /** Each is a module, followed by the names taken from it. */
  imports: readonly (readonly string[])[];
  /** Must contain `cwd` and all of `write`, because a fork cannot access more than its template. */
  folder: string;
  /** Whether every call needs a new process. If not, the template is started only for a second process. */
  eager: boolean;
  /** How long a launch may wait for the imports before it goes ahead without them. */
  waitMs?: number;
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
  /** Starts the template that such launches are forked from, so that the first need not wait for it. */
  warmUp(command: string, template: TemplateOptions): void;
  /** The processes that it runs besides those launched: the supervisor and the templates. */
  helperPids(): number[];
  /** Whether a confined process opened this accepted loopback connection. */
  isFromWorker(this: void, connection: Socket): Promise<boolean> | false;
  close(): Promise<void>;
}
