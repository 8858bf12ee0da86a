"""Lets `multiprocessing` work without /dev/shm, which all skills would share. Python runs this at start."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from typing import Any


class AfterImport:
    """Patches two modules as they are imported, so that other programs pay nothing."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> Any:
        if name not in ("multiprocessing.synchronize", "multiprocessing.heap"):
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_patch(module: Any) -> None:
            execute(module)
            if name == "multiprocessing.heap":
                module.Arena._dir_candidates = []
            else:
                from pipe_semaphore import PipeSemaphore  # type: ignore[import-not-found]

                module._multiprocessing.SemLock = PipeSemaphore
                module.SEM_VALUE_MAX = PipeSemaphore.SEM_VALUE_MAX

        spec.loader.exec_module = execute_and_patch
        return spec


sys.meta_path.insert(0, AfterImport)
