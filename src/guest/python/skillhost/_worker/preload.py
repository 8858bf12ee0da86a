"""Imports a skill's packages into its template, unless forks would then differ from a new interpreter."""

from __future__ import annotations

import gc
import os
import random
import select
import shutil
import signal
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Callable

#: The variables that differ from worker to worker, or from call to call.
FOLDER_VARIABLES = ("HOME", "TMPDIR", "PWD")
THREAD_EXIT_S = 0.1
STANDARD_LIBRARY = os.path.dirname(os.__file__)


def preload(imports: list[list[str]], min_import_ms: float, fork: Callable[[], int]) -> str | None:
    """Each import is a module, followed by the names taken from it.

    Returns None if this process can serve as a template. Otherwise returns `COUNT REASON`, where COUNT is the
    number of leading imports that are worth trying again without the others.
    """
    sysconfig.get_config_vars()  # It reads HOME once, for a user site folder that workers never use.
    os.chdir(scratch := tempfile.mkdtemp(dir=os.getcwd()))
    printed, writer = os.pipe()
    os.set_blocking(writer, False)
    for descriptor in (1, 2):
        os.dup2(writer, descriptor)
    os.close(writer)
    before = _shared_state()
    import_ms = 0.0
    try:
        for count, (module, *names) in enumerate(imports):
            started = time.monotonic()
            reason = _import(module, names)
            elapsed_ms = (time.monotonic() - started) * 1000
            if reason := reason or _side_effect(before, printed, fork):
                return f"{count if import_ms >= min_import_ms else 0} importing {module} {reason}"
            import_ms += elapsed_ms
    finally:
        os.chdir(os.path.dirname(scratch))
        shutil.rmtree(scratch, ignore_errors=True)
    os.close(printed)
    return None if import_ms >= min_import_ms else "0"


def _import(module: str, names: list[str]) -> str | None:
    with _watch_process_values() as used:
        try:
            __import__(module, fromlist=names)
        except BaseException as error:
            # An optional package that is absent changes nothing. The skill reports any other error itself.
            if not (isinstance(error, ModuleNotFoundError) and error.name == module.partition(".")[0]):
                return f"raises {type(error).__name__}"
    return f"reads {used[0]}" if used else None


@contextmanager
def _watch_process_values() -> Iterator[list[str]]:
    """Records reads of values that each process must get for itself, because a package may keep them."""
    used: list[str] = []
    watching = True

    def watch(owner: Any, name: str, describe: Callable[..., str | None]) -> tuple[Any, str, Any]:
        original = getattr(owner, name)

        def watched(*values: Any, **options: Any) -> Any:
            if watching and (what := describe(*values)) and not _imports_standard_module():
                used.append(what)
            return original(*values, **options)

        setattr(owner, name, watched)
        return owner, name, original

    originals = [
        watch(type(os.environ), "__getitem__", lambda _, key: key if key in FOLDER_VARIABLES else None),
        watch(os, "getcwd", lambda: "the working directory"),
        watch(os, "urandom", lambda *_: "random bytes"),
    ]
    random_state = random.getstate()
    try:
        yield used
    finally:
        watching = False
        for owner, name, original in originals:
            setattr(owner, name, original)
    if random.getstate() != random_state:
        used.append("or seeds `random`")


def _imports_standard_module() -> bool:
    """Whether the innermost running import is the standard library's, which is written to survive a fork."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else ""
    return file.startswith(STANDARD_LIBRARY) and "-packages/" not in file


def _side_effect(before: dict[str, object], printed: int, fork: Callable[[], int]) -> str | None:
    sys.stdout.flush()
    sys.stderr.flush()
    if select.select([printed], [], [], 0)[0]:
        return "prints"
    # A fork cannot read more of /proc than this template, which can read only its own folder there.
    if "psutil" in sys.modules:
        return "uses psutil"
    if os.listdir():
        return "writes a file"
    if _keeps_threads(fork):
        return "starts a thread"
    return next((effect for effect, value in _shared_state().items() if value != before[effect]), None)


def _shared_state() -> dict[str, object]:
    """What forks would share with each other, or would lose, by the effect that changes it."""
    with open("/proc/self/maps") as maps:
        shared_memory = sum(line.split()[1] in ("rw-s", "rwxs") for line in maps)
    with open(f"/proc/self/task/{os.getpid()}/children") as children:
        processes = children.read()
    return {
        "keeps a file or socket open": os.listdir("/proc/self/fd"),
        "maps shared memory": shared_memory,
        "starts a process": processes,
        "sets a timer": signal.getitimer(signal.ITIMER_REAL)[0] > 0,
        "changes the working directory": os.getcwd(),
        "replaces a standard stream": (sys.stdin, sys.stdout, sys.stderr),
        "creates a random generator": _private_generators(),
    }


def _private_generators() -> int:
    """Counts the generators that nothing would reseed, so that every fork would draw the same numbers."""
    numpy_random = sys.modules.get("numpy.random")
    kinds = (random.Random, numpy_random.BitGenerator) if numpy_random else random.Random
    found = [kind for kind in map(type, gc.get_objects()) if issubclass(kind, kinds)]
    # numpy's global generator is reseeded in each fork.
    return sum(not issubclass(kind, random.SystemRandom) for kind in found) - bool(numpy_random)


def _keeps_threads(fork: Callable[[], int]) -> bool:
    """A fork has no other threads. OpenBLAS is prepared for that: it stops its own before the first fork."""
    if len(os.listdir("/proc/self/task")) == 1:
        return False
    if (child := fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    deadline = time.monotonic() + THREAD_EXIT_S
    while len(os.listdir("/proc/self/task")) > 1:
        if time.monotonic() > deadline:
            return True
        time.sleep(0.001)
    return False
