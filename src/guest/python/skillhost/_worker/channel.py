from __future__ import annotations

import json
import os
import sys
import time
from _thread import RLock, start_new_thread
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from skillhost._worker.values import encode
from skillhost.errors import HostError

if TYPE_CHECKING:
    from concurrent.futures import Future
    from queue import SimpleQueue

DESCRIPTOR = 3
READ_BUFFER_BYTES = 1 << 16
# The clock that Node's `process.hrtime` reads.
CLOCK = time.CLOCK_MONOTONIC_RAW if sys.platform == "darwin" else time.CLOCK_MONOTONIC

Frame = tuple[bytes, int, Any]


def monotonic_ms() -> float:
    return time.clock_gettime(CLOCK) * 1000


class Channel:
    """The worker's end of the pipe. A plain call needs no thread; the first question starts one to read."""

    def __init__(self) -> None:
        os.set_inheritable(DESCRIPTOR, False)
        os.set_blocking(DESCRIPTOR, True)
        os.register_at_fork(after_in_child=self._disown)
        self.lock = RLock()
        self.forked = False
        self._lines = open(DESCRIPTOR, "rb", READ_BUFFER_BYTES, closefd=False)
        self._inbox: SimpleQueue[Frame] | None = None
        self._questions: dict[int, Future[Any]] = {}
        self._last_question = 0

    def frames(self) -> Iterator[Frame]:
        """Every frame but replies."""
        while True:
            yield self._read() if self._inbox is None else self._inbox.get()

    def send(self, kind: bytes, job: int, body: Any) -> None:
        self.send_json(kind, job, encode(body))

    def send_json(self, kind: bytes, job: int, body: bytes) -> None:
        """Returns once the whole frame is in the pipe: the host's proof of what ran rests on that."""
        if self.forked:
            return
        frame = b"%b %d %b\n" % (kind, job, body)
        with self.lock:
            written = os.write(DESCRIPTOR, frame)
            while written < len(frame):
                written += os.write(DESCRIPTOR, memoryview(frame)[written:])

    def ask(self, job: int, request: dict[str, Any]) -> Future[Any]:
        from concurrent.futures import Future

        with self.lock:
            self.read_in_background()
            self._last_question += 1
            body = encode({"number": self._last_question, "request": request})
            future = self._questions[self._last_question] = Future()
            self.send_json(b"ask", job, body)
        return future

    def read_in_background(self) -> None:
        from queue import SimpleQueue

        if self._inbox is None:
            self._inbox = SimpleQueue()
            start_new_thread(self._pump, (self._inbox,))

    def _pump(self, inbox: SimpleQueue[Frame]) -> None:
        while True:
            kind, number, body = frame = self._read()
            if kind != b"reply":
                inbox.put(frame)
            elif (future := self._questions.pop(number)).set_running_or_notify_cancel():
                if "error" in body:
                    error = HostError(**body["error"])
                    error.reply = number
                    future.set_exception(error)
                else:
                    future.set_result(body["value"])

    def _read(self) -> Frame:
        line = self._lines.readline()
        if not line:
            os._exit(0)
        kind, number, body = line.split(b" ", 2)
        return kind, int(number), _decode(body.decode())[0]

    def _disown(self) -> None:
        """A forked child must not speak for the worker, nor keep the pipe open after it."""
        if not self.forked:
            os.close(DESCRIPTOR)
        self.forked = True
        self.lock = RLock()


_decode = json.JSONDecoder().raw_decode
