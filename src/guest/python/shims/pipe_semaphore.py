from __future__ import annotations

import fcntl
import os
import select
import sys
import termios
import time
from multiprocessing.reduction import DupFd
from threading import get_ident
from typing import Any

RECURSIVE_MUTEX = 0


class PipeSemaphore:
    """Replaces `_multiprocessing.SemLock`. Each byte in a pipe is one permit."""

    # Half of a pipe's capacity.
    SEM_VALUE_MAX = 32767

    _held = 0
    _owner = 0

    def __init__(self, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> None:
        self.kind = kind
        self.maxvalue = maxvalue
        self.name = None
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._reader, False)
        os.set_blocking(self._writer, False)
        os.write(self._writer, bytes(min(value, self.SEM_VALUE_MAX)))

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        if not (self.kind == RECURSIVE_MUTEX and self._is_mine()) and not self._take(timeout if block else 0):
            return False
        self._held += 1
        self._owner = get_ident()
        return True

    def release(self) -> None:
        if self.kind == RECURSIVE_MUTEX and not self._is_mine():
            raise AssertionError("attempt to release recursive lock not owned by thread")
        if self.kind != RECURSIVE_MUTEX and self._get_value() >= self.maxvalue:
            raise ValueError("semaphore or lock released too many times")
        self._held -= 1
        if self.kind != RECURSIVE_MUTEX or self._held == 0:
            os.write(self._writer, b"\0")

    __enter__ = acquire

    def __exit__(self, *_error: object) -> None:
        self.release()

    def __del__(self) -> None:
        os.close(self._reader)
        os.close(self._writer)

    @property
    def handle(self) -> PipeSemaphore:
        """What `multiprocessing` pickles for a spawned child, and passes to `_rebuild` there."""
        return self

    def __getstate__(self) -> tuple[Any, Any]:
        return DupFd(self._reader), DupFd(self._writer)

    def __setstate__(self, ends: tuple[Any, Any]) -> None:
        self._reader, self._writer = (end.detach() for end in ends)

    @staticmethod
    def _rebuild(handle: PipeSemaphore, kind: int, maxvalue: int, name: None) -> PipeSemaphore:
        handle.kind, handle.maxvalue, handle.name = kind, maxvalue, name
        return handle

    def _take(self, timeout: float | None) -> bool:
        deadline = None if timeout is None else time.monotonic() + timeout
        readable = select.poll()
        readable.register(self._reader, select.POLLIN)
        while True:
            try:
                return bool(os.read(self._reader, 1))
            except BlockingIOError:
                left_ms = None if deadline is None else (deadline - time.monotonic()) * 1000
                if left_ms is not None and left_ms <= 0:
                    return False
                readable.poll(left_ms)

    def _count(self) -> int:
        return self._held

    def _is_mine(self) -> bool:
        return self._held > 0 and self._owner == get_ident()

    def _get_value(self) -> int:
        return int.from_bytes(fcntl.ioctl(self._reader, termios.FIONREAD, bytes(4)), sys.byteorder)

    def _is_zero(self) -> bool:
        return self._get_value() == 0

    def _after_fork(self) -> None:
        self._held = 0
