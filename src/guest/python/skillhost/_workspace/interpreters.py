"""The processes that run a workspace's code, one for each language."""

from __future__ import annotations

import importlib
import json
import linecache
import os
import shlex
import signal
import sys
import traceback
from types import ModuleType
from typing import Any, NoReturn

from skillhost.errors import SkillError

# High numbers, which the code is unlikely to use for its own files.
COMMANDS_DESCRIPTOR, STATUS_DESCRIPTOR = 200, 201


class Interpreter:
    """A child process. After each piece of code it writes a line with the exit code to `status`, or exits."""

    #: Whether the process lasts from run to run.
    keeps_state = True

    def __init__(self, config: dict[str, Any]) -> None:
        self._config = config
        commands, self.commands = os.pipe()
        (self.stdout, stdout), (self.stderr, stderr), (self.status, status) = os.pipe(), os.pipe(), os.pipe()
        try:
            self.pid = self._start(commands, {1: stdout, 2: stderr, STATUS_DESCRIPTOR: status})
        finally:
            for descriptor in (commands, stdout, stderr, status):
                os.close(descriptor)

    def send(self, code: str) -> None:
        with open(self.commands, "wb", closefd=not self.keeps_state) as commands:
            commands.write(self._command(code))

    def tidy(self, stderr: bytes) -> bytes:
        return stderr

    def _start(self, commands: int, outputs: dict[int, int]) -> int:
        """`outputs` maps the child's descriptor numbers to the pipes that they must be."""
        raise NotImplementedError

    def _command(self, code: str) -> bytes:
        raise NotImplementedError


class Bash(Interpreter):
    def _start(self, commands: int, outputs: dict[int, int]) -> int:
        self._file = f"{os.environ['HOME']}/.command.sh"
        return _spawn(["bash", "--noprofile", "--norc"], {0: commands, **outputs})

    def _command(self, code: str) -> bytes:
        with open(self._file, "w") as file:
            file.write(code)
        # One run's `set -e` must not end the shell when a command of a later run fails.
        return (
            f". {shlex.quote(self._file)} </dev/null {STATUS_DESCRIPTOR}>&-\n"
            f"{{ builtin echo $? >&{STATUS_DESCRIPTOR}; set +eux +o pipefail; }} 2>/dev/null\n"
        ).encode()

    def tidy(self, stderr: bytes) -> bytes:
        return stderr.replace(self._file.encode(), b"bash")


class JavaScript(Interpreter):
    keeps_state = False

    def _start(self, commands: int, outputs: dict[int, int]) -> int:
        return _spawn(self._config["node"], {0: commands, **outputs})

    def _command(self, code: str) -> bytes:
        return code.encode()


class Python(Interpreter):
    def _start(self, commands: int, outputs: dict[int, int]) -> int:
        if pid := os.fork():
            return pid
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for number, descriptor in {COMMANDS_DESCRIPTOR: commands, **outputs}.items():
                os.dup2(descriptor, number, inheritable=number < COMMANDS_DESCRIPTOR)
            _serve_python()
        finally:
            os._exit(1)

    def _command(self, code: str) -> bytes:
        return json.dumps(code).encode() + b"\n"


INTERPRETERS: dict[str, type[Interpreter]] = {"bash": Bash, "js": JavaScript, "python": Python}


def _spawn(argv: list[str], descriptors: dict[int, int]) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in descriptors.items()]
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    return os.posix_spawnp(argv[0], argv, os.environ, file_actions=actions, setsigdef=ignored_by_python)


def _serve_python() -> NoReturn:
    main = sys.modules["__main__"] = ModuleType("__main__")
    sys.argv[:] = [""]
    sys.path[0] = ""
    # Lines then keep their order with the output of child processes, and survive a timeout.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    pid = os.getpid()
    for number, line in enumerate(open(COMMANDS_DESCRIPTOR, "rb"), 1):
        status = _execute(json.loads(line), f"<run {number}>", vars(main))
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        if os.getpid() != pid:
            os._exit(status)
        os.write(STATUS_DESCRIPTOR, b"%d\n" % status)
    os._exit(0)


def _execute(code: str, name: str, variables: dict[str, Any]) -> int:
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    # The code may import a file that was written a moment ago.
    importlib.invalidate_caches()
    try:
        exec(compile(code, name, "exec", dont_inherit=True), variables)
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return (request.code or 0) & 0xFF
        print(request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        trace = error.__traceback__ and error.__traceback__.tb_next
        report = traceback.TracebackException(type(error), error, trace)
        own_folder = os.path.dirname(__file__)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(own_folder)]
        sys.stderr.writelines(report.format())
        if isinstance(error, SkillError):
            print(f"The error's code is {error.code}.", file=sys.stderr)
        return 1
    return 0
