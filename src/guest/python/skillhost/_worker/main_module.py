"""Runs a file in a forked process as `python FILE` would, from `sys.argv` to the exit code."""

from __future__ import annotations

import atexit
import builtins
import gc
import io
import os
import sys
import warnings
from collections.abc import Container
from functools import cache
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import NoReturn

#: The modules that a template imported ahead, which a newly started worker would not have.
preloaded: set[str] = set()

BUFFERED_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
FLUSH_FAILED_STATUS = 120


def run_and_exit(argv: list[str], module_name: str | None = None) -> NoReturn:
    """`module_name` runs the file as that module of a package, as `python -m` does."""
    status = 1
    try:
        # From here on, the collector sees only the objects that the program creates.
        gc.freeze()
        # `random` reseeds itself after a fork, but numpy does not.
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        inherited = len(sys.modules)
        status = _run(argv, module_name)
        if not _finalize(inherited):
            status = FLUSH_FAILED_STATUS
    finally:
        os._exit(status & 0xFF)


@cache
def compile_ahead(file: str) -> CodeType | None:
    """Lets many forks share one compilation. Leaves warnings and errors for each fork to report."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return _compile(file)
        except Exception:
            return None


def shadowed_modules(folder: str, candidates: Container[str]) -> list[str]:
    """The imported modules among `candidates` for which `folder` has a file of the same name."""
    own = {
        name.removesuffix(".py")
        for name in os.listdir(folder)
        if name.removesuffix(".py") in candidates
        and (name.endswith(".py") or os.path.exists(f"{folder}/{name}/__init__.py"))
    }
    return [name for name in sys.modules if name.partition(".")[0] in own] if own else []


def _compile(file: str) -> CodeType:
    with open(file, "rb") as source:
        return compile(source.read(), file, "exec", dont_inherit=True)


def _run(argv: list[str], module_name: str | None) -> int:
    file = argv[0]
    sys.argv[:] = argv
    vars(sys)["orig_argv"] = [sys.executable, *argv]
    sys.path[0] = os.path.dirname(file)
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", file)
    vars(main).update(__file__=file, __cached__=None, __loader__=loader, __builtins__=builtins)
    try:
        if module_name:
            from importlib.util import find_spec

            vars(main).update(__package__=module_name.rpartition(".")[0], __spec__=find_spec(module_name))
        exec(compile_ahead(file) or _compile(file), vars(main))
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 1
    return 0


def _finalize(inherited_modules: int) -> bool:
    """The steps of the interpreter's shutdown that a program can observe. Returns whether stdout was written.

    A real shutdown would also free every module of the template, which takes longer than most scripts run.
    """
    if threading := sys.modules.get("threading"):
        threading._shutdown()
    atexit._run_exitfuncs()
    # The collector may close a file before the buffer on top of it.
    for item in gc.get_objects():
        if type(item) in BUFFERED_FILES:
            _flush(item)
    for name in ["__main__", *list(sys.modules)[inherited_modules:]]:
        sys.modules.pop(name, None)
    gc.collect()
    written = _flush(sys.stdout)
    for stream in (sys.stderr, sys.__stdout__, sys.__stderr__):
        _flush(stream)
    # Native code prints through the C library's buffers. Every template has imported ctypes.
    if ctypes := sys.modules.get("ctypes"):
        ctypes.pythonapi.fflush(None)
    return written


def _flush(stream: object) -> bool:
    try:
        if not getattr(stream, "closed", False) and hasattr(stream, "flush"):
            stream.flush()
    except (OSError, ValueError):
        return False
    return True
