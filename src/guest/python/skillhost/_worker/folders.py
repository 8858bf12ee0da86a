"""Gives each call an empty folder. Most calls never touch theirs, so folders are reused."""

from __future__ import annotations

import os
import stat
import sys
import time
from binascii import b2a_base64
from functools import partial
from typing import Any

# Longer than any file system's timestamp resolution, so that a later change cannot get the same mtime.
MTIME_STABLE_S = 2
# The worker empties a folder with up to this much in it. The host is better at anything larger.
SMALL_FILES = 16
SMALL_BYTES = 128 * 1024

_getcwd = os.getcwd


class RequestFolder:
    def __init__(self, path: str, is_prepared: bool = False) -> None:
        self.path = path
        #: The host filled it with input files.
        self.is_prepared = is_prepared
        #: The call has used it or read its path, and may write to it later. It then gets a new name.
        self.is_exposed = False
        # The mtime at which it was known to be empty. Checking it is much cheaper than listing the folder.
        self._empty_mtime: float | None = None

    def is_empty(self) -> bool:
        status = os.lstat(self.path)
        if status.st_mtime == self._empty_mtime:
            return True
        self._empty_mtime = None
        if not stat.S_ISDIR(status.st_mode) or os.listdir(self.path):
            return False
        if status.st_mtime < time.time() - MTIME_STABLE_S:
            self._empty_mtime = status.st_mtime
        return True


class RequestFolders:
    def __init__(self, setup: dict[str, Any]) -> None:
        self.root: str = setup["root"]
        self._names: int = setup["folderNames"]
        self._changes_cwd: bool = setup["concurrency"] == 1
        self._empty: list[RequestFolder] = []
        self._entered: RequestFolder | None = None
        self._count = 0
        # Like the built-in function, a partial does not become a method when `pathlib` stores it in a class.
        os.getcwd = partial(RequestFolders._expose_cwd, self)

    def acquire(self, prepared: str | None, just_released: bool = False) -> RequestFolder:
        """`just_released`: the last folder was released a moment ago, so it is still empty."""
        if prepared:
            folder = RequestFolder(f"{self.root}/{prepared}", is_prepared=True)
        elif not self._empty or not (just_released or self._last_is_empty()):
            os.mkdir(path := self._next_path())
            folder = RequestFolder(path)
        else:
            folder = self._empty.pop()
        if self._changes_cwd:
            self._entered = folder
            _enter(folder.path)
        return folder

    def release(self, folder: RequestFolder, keep: dict[str, None]) -> dict[str, Any] | None:
        """Returns the fields for the `done` frame, or nothing if the folder was empty and nothing is kept."""
        try:
            if not folder.is_prepared:
                is_unused = not keep and folder.is_empty()
                files = [] if is_unused else _take_small_files(folder.path, keep)
                folder.is_exposed |= not is_unused
                if files is not None:
                    self._recycle(folder)
                    return {"files": files} if keep else None
        except OSError:
            pass  # The skill removed or replaced its folder; the host deletes whatever is there.
        if self._changes_cwd:
            # Late writes must not follow the folder out of the worker's reach.
            os.chdir(self.root)
        return {"used": os.path.basename(folder.path), **({"keep": list(keep)} if keep else {})}

    def _expose_cwd(self) -> str:
        if self._entered:
            self._entered.is_exposed = True
        return _getcwd()

    def _recycle(self, folder: RequestFolder) -> None:
        if folder.is_exposed:
            os.rename(folder.path, path := self._next_path())
            folder.path, folder.is_exposed = path, False
        self._empty.append(folder)

    def _last_is_empty(self) -> bool:
        try:
            if self._empty[-1].is_empty():
                return True
            # A finished call wrote to its working directory. That stays in HOME, like any other leftover.
            os.rename(self._empty[-1].path, f"{self.root}/late-{self._count}")
        except OSError:
            pass  # A finished call removed the folder.
        self._empty.pop()
        return False

    def _next_path(self) -> str:
        self._count += 1
        return f"{self.root}/{self._count % self._names}"


def _enter(path: str) -> None:
    os.chdir(path)
    # A path in /proc is the short one that a browser needs.
    if (current := os.environ.get("TMPDIR", "")) != path and not current.startswith("/proc/"):
        os.environ["TMPDIR"] = path
    # These two modules cache the first temporary folder that they use.
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = path
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process()._config.pop("tempdir", None)


def _take_small_files(folder: str, keep: dict[str, None]) -> list[list[str]] | None:
    """Deletes a few small regular files, and returns those in `keep`. Other contents are left alone."""
    if os.path.islink(folder):
        return None
    names = os.listdir(folder)
    if len(names) > SMALL_FILES or any(name not in names for name in keep):
        return None
    statuses = [os.lstat(f"{folder}/{name}") for name in names]
    if any(not stat.S_ISREG(status.st_mode) or status.st_nlink > 1 for status in statuses):
        return None
    if sum(status.st_size for status in statuses) > SMALL_BYTES:
        return None
    files = []
    for name in keep:
        with open(f"{folder}/{name}", "rb", buffering=0) as file:
            files.append([name, b2a_base64(file.read(), newline=False).decode()])
    for name in names:
        os.unlink(f"{folder}/{name}")
    return files
