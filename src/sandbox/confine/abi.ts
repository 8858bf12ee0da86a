/** The Landlock version that brought each feature. Seccomp stands in for `truncate` and `scopes` before it. */
export const ABI = {
  /** Moving a file to another folder (Linux 5.19). Before it, that always fails with EXDEV. */
  refer: 2,
  /** Linux 6.2. */
  truncate: 3,
  /** Linux 6.10. */
  deviceIoctl: 5,
  /** Signals and abstract Unix sockets (Linux 6.12). */
  scopes: 6,
} as const;
