"""Runs at Python startup. Applies .pth files, and makes `multiprocessing` work without /dev/shm."""

from __future__ import annotations

import os
import site
import sys

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from typing import Any


def use_pipes(synchronize: Any) -> None:
    from pipe_semaphore import PipeSemaphore  # type: ignore[import-not-found]

    synchronize._multiprocessing.SemLock = PipeSemaphore
    synchronize.SEM_VALUE_MAX = PipeSemaphore.SEM_VALUE_MAX


def use_temporary_folder(heap: Any) -> None:
    heap.Arena._dir_candidates = []


def fork_by_default(context: Any) -> None:
    """Python 3.14 prefers a fork server, which needs a socket."""
    context._default_context._default_context = context._concrete_contexts["fork"]


def reject_local_managers(managers: Any) -> None:
    """Otherwise the manager process would fail to open its socket, and its parent would see EOFError."""
    start = managers.BaseManager.start

    def start_unless_local(manager: Any, *values: Any, **options: Any) -> None:
        if not isinstance(manager.address, tuple):
            raise RuntimeError(
                "multiprocessing.Manager needs a Unix socket, which the sandbox does not allow. "
                "Use Queue, Pipe, Value or Array."
            )
        start(manager, *values, **options)

    managers.BaseManager.start = start_unless_local


PATCHES = {
    "multiprocessing.managers": reject_local_managers,
    "multiprocessing.synchronize": use_pipes,
    "multiprocessing.heap": use_temporary_folder,
    "multiprocessing.context": fork_by_default,
}


class AfterImport:
    """Patches modules as they are imported, so that programs that do not use them start no slower."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> Any:
        if name not in PATCHES:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_patch(module: Any) -> None:
            execute(module)
            PATCHES[name](module)

        spec.loader.exec_module = execute_and_patch
        return spec


if "SKILLHOST_UNCONFINED" not in os.environ:
    sys.meta_path.insert(0, AfterImport)

# Python ignores the .pth files of a folder on PYTHONPATH.
for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep):
    if os.path.basename(folder) == "site-packages":
        site.addsitedir(folder)
