"""A template: a Python process that has done its imports, and forks a copy of itself for each launch.

The supervisor drives it over descriptor 3. src/sandbox/confine/kernel/template.ts describes the protocol.
"""

# ruff: noqa: E402
from __future__ import annotations

import sys

from skillhost._worker import main_module, runner  # noqa: F401

WORKER_MODULES = set(sys.modules)

import ctypes
import gc
import json
import os
import random
import signal
import site
import socket
import threading
from importlib import import_module
from typing import Any, Callable

from skillhost._worker.channel import DESCRIPTOR
from skillhost._worker.preload import preload

# What `ctx.fetch` and most scripts need, and what a worker imports on first use.
# Each addition makes every fork slower.
COMMON_MODULES = """
    argparse base64 concurrent.futures csv dataclasses datetime email.message pathlib queue subprocess
    tempfile threading urllib.parse
    skillhost._worker.hints skillhost._worker.results skillhost._worker.script skillhost._worker.thrown
    skillhost._workspace.supervisor
""".split()

LENGTH_BYTES = 8
MAX_BATCH = 64
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
LANDLOCK_RESTRICT_SELF = 446  # The same on every architecture.

libc = ctypes.PyDLL(None, use_errno=True)
prctl, syscall, bare_fork = libc.prctl, libc.syscall, libc.fork
prctl.argtypes = syscall.argtypes = [ctypes.c_long] * 5


def main() -> None:
    os.setpgid(0, 0)  # Only needed without confinement.
    for name in COMMON_MODULES:
        import_module(name)
    main_module.compile_ahead(os.path.join(sys.path[0], "worker.py"))
    applied_env: dict[str, str] = dict(os.environ)
    fork = fork_without_hooks
    while True:
        main_module.preloaded.update(sys.modules.keys() - WORKER_MODULES)
        fork_on_request(fork)
        launch = receive_launch()
        enter(launch, applied_env)
        if "imports" not in launch:
            check(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
            main_module.run_and_exit(launch["args"])

        # This copy becomes a template for one skill, now that it has only that skill's permissions.
        applied_env, fork = launch["env"], os.fork
        if refusal := preload(launch["imports"], launch["minImportMs"], bare_fork):
            os.write(DESCRIPTOR, refusal.encode() + b"\n")
            os._exit(0)


def fork_on_request(fork: Callable[[], int]) -> None:
    """Returns only in a copy, whose descriptor 3 is then its own socket to the supervisor."""
    # The collector writes to every object that it visits, which would make each copy duplicate those pages.
    gc.freeze()
    control = socket.socket(fileno=DESCRIPTOR)
    control.sendall(b"ready\n")
    while channels := socket.recv_fds(control, 1, MAX_BATCH)[1]:
        # Forking twice makes each copy a child of the supervisor. Python's fork hooks need to run only once.
        parent = bare_fork()
        if parent == 0:
            os.dup2(fork_each_and_exit(channels, fork), control.detach())
            for channel in channels:
                os.close(channel)
            return
        if parent > 0:
            os.waitpid(parent, 0)
        for channel in channels:
            try:
                os.write(channel, b"\n")
            except BrokenPipeError:
                pass  # The supervisor gave up on this copy.
            os.close(channel)
    os._exit(0)


def fork_each_and_exit(channels: list[int], fork: Callable[[], int]) -> int:
    """Returns in each child, with its channel. The parent reports the children's process ids."""
    try:
        for channel in channels:
            if (pid := fork()) == 0:
                return channel
            os.write(channel, b"%d" % pid)
    except OSError:
        pass  # The supervisor sees that a process id is missing.
    os._exit(0)


def fork_without_hooks() -> int:
    """`os.fork` repairs what other threads may have held, which costs a quarter of a worker's start.

    This process has one thread and only known modules, of which two have state that a copy must not keep.
    """
    check(pid := bare_fork())
    if pid == 0:
        random.seed()
        vars(threading.main_thread())["_native_id"] = threading.get_native_id()
    return int(pid)


def receive_launch() -> dict[str, Any]:
    """Only the copy reads its launch, so the template's memory never holds another skill's variables."""
    channel = socket.socket(fileno=DESCRIPTOR)
    length, descriptors, _, _ = socket.recv_fds(channel, LENGTH_BYTES, 3)
    if not length:
        os._exit(0)
    launch: dict[str, Any] = json.loads(channel.recv(int(length), socket.MSG_WAITALL))
    channel.detach()
    stdout, stderr, *ruleset = descriptors
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    if ruleset:
        check(syscall(LANDLOCK_RESTRICT_SELF, ruleset[0], 0, 0, 0))
    for descriptor in descriptors:
        os.close(descriptor)
    return launch


def enter(launch: dict[str, Any], applied_env: dict[str, str]) -> None:
    """Makes this copy look like an interpreter that was started with the launch's folder and variables."""
    check(prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0))
    os.chdir(launch["cwd"])
    # Variables that an import has changed keep their values.
    changed = {name: value for name, value in launch["env"].items() if applied_env.get(name) != value}
    os.environ.update(changed)
    if "PYTHONPATH" in changed:
        folders = [folder for folder in changed["PYTHONPATH"].split(os.pathsep) if folder]
        sys.path[1:] = dict.fromkeys(folders + sys.path[1:])
        for folder in folders:
            if os.path.basename(folder) == "site-packages":
                site.addsitedir(folder)


def check(result: int) -> None:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    main()
