"""The handler for the Python scripts of an Agent Skill. Each run is a fork of the worker."""

from __future__ import annotations

import os
import re
import select
import signal
import sys
import time
from functools import cache
from typing import NoReturn

from skillhost._worker.main_module import compile_ahead, run_and_exit, shadowed_modules
from skillhost.context import Context
from skillhost.errors import SkillError

READ_BYTES = 1 << 16
EXIT_POLL_MS = 20
#: Python imports these before it looks in a script's folder, so a file there cannot replace them.
STARTUP_MODULES = {"abc", "codecs", "encodings", "io", "os", "site", "stat", *sys.builtin_module_names}


def run(script: str, args: list[str], stdin: str, ctx: Context) -> dict[str, object]:
    """The host has checked that the script belongs to the skill. `ctx.config` is a `ScriptConfig`."""
    config = ctx.config
    file = f"{config['root']}/{script}"
    module_name, shadowed = _prepare(file, script, config["snapshot"])
    (out_reader, out_writer), (err_reader, err_writer) = os.pipe(), os.pipe()
    try:
        streams = [out_writer, err_writer]
        try:
            streams.insert(0, _open_input(stdin))
            if (pid := os.fork()) == 0:
                _become_script([file, *args], module_name, shadowed, streams, [out_reader, err_reader])
        finally:
            for descriptor in streams:
                os.close(descriptor)
        code, stdout, stderr = _wait(pid, [out_reader, err_reader], config["outputBytes"], config["lingerMs"])
    finally:
        os.close(out_reader)
        os.close(err_reader)
    _keep_files(ctx.workdir, ctx)
    # Tracebacks show paths relative to the skill, not host paths.
    for folder in (config["root"], config["snapshot"]):
        stderr = stderr.replace(f"file://{folder}/", "").replace(f"{folder}/", "")
    return {"exit_code": code if code >= 0 else 128 - code, "stdout": stdout, "stderr": stderr}


@cache
def _prepare(file: str, script: str, snapshot: str) -> tuple[str | None, list[str]]:
    """Returns the script's module name if it has relative imports, and the modules that its files shadow."""
    compile_ahead(file)
    with open(file, "rb") as source:
        is_module = re.search(rb"(?m)^(\xef\xbb\xbf)?from \.", source.read())
    is_in_package = re.fullmatch(r"[^.]+/[^.]+\.py", script)
    replaceable = sys.modules.keys() - STARTUP_MODULES
    shadowed = shadowed_modules(os.path.dirname(file), replaceable) + shadowed_modules(snapshot, replaceable)
    return script[:-3].replace("/", ".") if is_module and is_in_package else None, shadowed


def _open_input(text: str) -> int:
    """A file, so that the script can reopen it as /dev/stdin, and need not read it before it prints."""
    if not text:
        return os.open(os.devnull, os.O_RDONLY)
    from tempfile import TemporaryFile

    with TemporaryFile() as file:
        file.write(text.encode(errors="replace"))
        file.seek(0)
        return os.dup(file.fileno())


def _become_script(
    argv: list[str], module_name: str | None, shadowed: list[str], streams: list[int], unused: list[int]
) -> NoReturn:
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    for descriptor in streams + unused:
        os.close(descriptor)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    os.environ["PWD"] = os.getcwd()
    # The worker put the skill's folder first. Its own folder is second, which the script's will replace.
    del sys.path[0]
    for name in shadowed:
        sys.modules.pop(name, None)
    run_and_exit(argv, module_name)


def _wait(pid: int, readers: list[int], limit_bytes: int, linger_ms: int) -> tuple[int, str, str]:
    """Returns the exit code, which is negative for a signal, and the text read from both pipes."""
    outputs = {reader: bytearray() for reader in readers}
    open_pipes = select.poll()
    for reader in readers:
        open_pipes.register(reader, select.POLLIN)
    open_count = len(readers)
    status: int | None = None
    deadline = float("inf")
    while open_count and time.monotonic() < deadline:
        for reader, _ in open_pipes.poll(EXIT_POLL_MS):
            if chunk := os.read(reader, READ_BYTES):
                outputs[reader] += chunk
            else:
                open_pipes.unregister(reader)
                open_count -= 1
        if sum(map(len, outputs.values())) > limit_bytes:
            if status is None:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            raise SkillError(
                f"The script printed more than {limit_bytes >> 20} MB; write large output to a file instead.",
                "RESOURCE_EXCEEDED",
            )
        # A process that the script left running keeps the pipes open.
        if status is None and (ended := os.waitpid(pid, os.WNOHANG))[0]:
            status, deadline = ended[1], time.monotonic() + linger_ms / 1000
    if status is None:
        status = os.waitpid(pid, 0)[1]
    stdout, stderr = (output.decode(errors="replace") for output in outputs.values())
    return os.waitstatus_to_exitcode(status), stdout, stderr


def _keep_files(folder: str, ctx: Context) -> None:
    for entry in list(os.scandir(folder)):
        if entry.is_file(follow_symlinks=False):
            ctx.keep(entry.path)
        elif entry.is_dir(follow_symlinks=False) and entry.name not in ctx.config["cacheFolders"]:
            _keep_files(entry.path, ctx)
