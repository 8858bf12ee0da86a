from __future__ import annotations

import os
import sys
import time
from typing import Any

# Longer than any file system's step of time, so that a later change cannot get the same stamp.
SETTLED_S = 2


class Folders:
    """Request folders. Renaming one that stayed empty costs a sixth of removing it and making another."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self._root: str = setup["root"]
        self._names: int = setup["folderNames"]
        self._enters: bool = setup["concurrency"] == 1
        self._empty: list[str] = []
        # The modification time at which a folder was seen empty. Asking for that is far cheaper than listing.
        self._stamps: dict[str, float] = {}
        self._count = 0

    def take(self, prepared: str | None) -> str:
        if prepared:
            path = f"{self._root}/{prepared}"
        elif self._empty:
            path = self._empty.pop()
        else:
            os.mkdir(path := self._next_path())
        if self._enters:
            _enter(path)
        return path

    def release(self, path: str, prepared: str | None) -> str | None:
        """Gives the folder's name if the host must take it away. Otherwise it is already gone."""
        stamp = self._stamps.pop(path, None)
        try:
            if self._enters:
                # What a finished call writes late must not land in the next call's folder.
                os.chdir(self._root)
            modified = os.lstat(path).st_mtime
            if not prepared and (modified == stamp or not os.listdir(path)):
                os.rename(path, renamed := self._next_path())
                if modified < time.time() - SETTLED_S:
                    self._stamps[renamed] = modified
                self._empty.append(renamed)
                return None
        except OSError:
            pass  # The skill removed or replaced its folder; the host clears whatever is there.
        return os.path.basename(path)

    def _next_path(self) -> str:
        self._count += 1
        return f"{self._root}/{self._count % self._names}"


def _enter(path: str) -> None:
    os.chdir(path)
    os.environ["TMPDIR"] = path
    # These two remember the first temporary folder that they see.
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = path
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process()._config.pop("tempdir", None)
