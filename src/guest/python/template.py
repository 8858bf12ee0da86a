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
import signal
import site
import socket
from importlib import import_module
from typing import Any

from skillhost._worker.channel import DESCRIPTOR
from skillhost._worker.preload import preload

# What `ctx.fetch` and most scripts need, and what a worker imports on first use.
# Each addition makes every fork slower.
COMMON_MODULES = """
    argparse base64 concurrent.futures csv dataclasses datetime email.message pathlib queue subprocess
    tempfile threading urllib.parse
    skillhost._worker.hints skillhost._worker.results skillhost._worker.script skillhost._worker.thrown
""".split()

LENGTH_BYTES = 8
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
    while True:
        main_module.preloaded.update(sys.modules.keys() - WORKER_MODULES)
        fork_on_request()
        launch = receive_launch()
        enter(launch, applied_env)
        if "imports" not in launch:
            check(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
            main_module.run_and_exit(launch["args"])

        # This copy becomes a template for one skill, now that it has only that skill's permissions.
        applied_env = launch["env"]
        if refusal := preload(launch["imports"], launch["minImportMs"], bare_fork):
            os.write(DESCRIPTOR, refusal.encode() + b"\n")
            os._exit(0)


def fork_on_request() -> None:
    """Returns only in a copy, whose descriptor 3 is then its own socket to the supervisor."""
    # The collector writes to every object that it visits, which would make each copy duplicate those pages.
    gc.freeze()
    control = socket.socket(fileno=DESCRIPTOR)
    control.sendall(b"ready\n")
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        [channel] = descriptors
        # Forking twice makes the copy a child of the supervisor. Python's fork hooks need to run only once.
        parent = bare_fork()
        if parent == 0:
            fork_and_exit(channel)
            os.dup2(channel, control.detach())
            os.close(channel)
            return
        if parent > 0:
            os.waitpid(parent, 0)
        try:
            os.write(channel, b"\n")
        except BrokenPipeError:
            pass  # The supervisor gave up on this copy.
        os.close(channel)
    os._exit(0)


def fork_and_exit(channel: int) -> None:
    """Returns in the child. The parent reports the child's process id."""
    pid = -1
    try:
        if pid := os.fork():
            os.write(channel, b"%d" % pid)
    finally:
        if pid:
            os._exit(0)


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
