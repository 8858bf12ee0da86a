/** System call numbers on x86-64 and arm64. The oldest calls do not exist on arm64. */
const NUMBERS = {
  add_key: [248, 217],
  bind: [49, 200],
  bpf: [321, 280],
  capset: [126, 91],
  chmod: [90],
  chown: [92],
  clone: [56, 220],
  clone3: [435, 435],
  close: [3, 57],
  connect: [42, 203],
  dup3: [292, 24],
  fanotify_init: [300, 262],
  fchmod: [91, 52],
  fchmodat: [268, 53],
  fchown: [93, 55],
  fchownat: [260, 54],
  fcntl: [72, 25],
  fremovexattr: [199, 16],
  fsetxattr: [190, 7],
  futimesat: [261],
  getpgid: [121, 155],
  getpid: [39, 172],
  inotify_add_watch: [254, 27],
  io_uring_setup: [425, 425],
  ioctl: [16, 29],
  ioprio_set: [251, 30],
  keyctl: [250, 219],
  kill: [62, 129],
  landlock_add_rule: [445, 445],
  landlock_create_ruleset: [444, 444],
  landlock_restrict_self: [446, 446],
  lchown: [94],
  listen: [50, 201],
  lremovexattr: [198, 15],
  lsetxattr: [189, 6],
  madvise: [28, 233],
  memfd_create: [319, 279],
  memfd_secret: [447, 447],
  mq_open: [240, 180],
  mq_unlink: [241, 181],
  msgctl: [71, 187],
  msgget: [68, 186],
  msgrcv: [70, 188],
  msgsnd: [69, 189],
  open: [2],
  openat: [257, 56],
  openat2: [437, 437],
  perf_event_open: [298, 241],
  pidfd_getfd: [438, 438],
  pidfd_send_signal: [424, 424],
  pipe2: [293, 59],
  ppoll: [271, 73],
  prctl: [157, 167],
  prlimit64: [302, 261],
  process_vm_readv: [310, 270],
  process_vm_writev: [311, 271],
  ptrace: [101, 117],
  removexattr: [197, 14],
  request_key: [249, 218],
  recvmsg: [47, 212],
  rt_sigqueueinfo: [129, 138],
  rt_tgsigqueueinfo: [297, 240],
  sched_setaffinity: [203, 122],
  sched_setattr: [314, 274],
  sched_setparam: [142, 118],
  sched_setscheduler: [144, 119],
  seccomp: [317, 277],
  semctl: [66, 191],
  semget: [64, 190],
  semop: [65, 193],
  semtimedop: [220, 192],
  sendmsg: [46, 211],
  setns: [308, 268],
  setpgid: [109, 154],
  setpriority: [141, 140],
  setsid: [112, 157],
  setxattr: [188, 5],
  shmat: [30, 196],
  shmctl: [31, 195],
  shmget: [29, 194],
  socket: [41, 198],
  socketpair: [53, 199],
  syslog: [103, 116],
  tgkill: [234, 131],
  tkill: [200, 130],
  truncate: [76, 45],
  unshare: [272, 97],
  userfaultfd: [323, 282],
  utime: [132],
  utimensat: [280, 88],
  utimes: [235],
  wait4: [61, 260],
} as const satisfies Record<string, readonly [x64: number, arm64?: number]>;

export type Syscall = keyof typeof NUMBERS;

/**
 * The highest system call number that the seccomp rules were reviewed for. Newer calls fail with ENOSYS, as
 * on an older kernel.
 */
export const LAST_REVIEWED_SYSCALL = 450;

export const ARCHITECTURES = {
  x64: { column: 0, auditId: 0xc000003e },
  arm64: { column: 1, auditId: 0xc00000b7 },
} as const;

export type Architecture = keyof typeof ARCHITECTURES;

export function syscallNumber(name: Syscall, arch = process.arch as Architecture): number | undefined {
  return (NUMBERS[name] as readonly number[])[ARCHITECTURES[arch].column];
}

/**
 * The Landlock ABI version that added each feature. On older kernels, seccomp replaces `truncate` and
 * `scopes`.
 */
export const LANDLOCK_ABI = {
  /** Moving a file to another folder (Linux 5.19). On older kernels it always fails with EXDEV. */
  refer: 2,
  /** Linux 6.2. */
  truncate: 3,
  /** Linux 6.10. */
  deviceIoctl: 5,
  /** Signals and abstract Unix sockets (Linux 6.12). */
  scopes: 6,
  /** Connecting to a Unix socket by its path. */
  resolveUnix: 9,
} as const;
