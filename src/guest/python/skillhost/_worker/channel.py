"""The worker's end of the protocol: frames, the running tasks, requests to the host, and printed output."""

from __future__ import annotations

import io
import json
import os
import re
import sys
import time
from _thread import RLock, start_new_thread
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from skillhost._worker.origin import inherit_origin, origin_task
from skillhost._worker.values import encode
from skillhost.errors import HostError, SkillError

if TYPE_CHECKING:
    from concurrent.futures import Future
    from queue import SimpleQueue

    from skillhost._worker.folders import RequestFolder, RequestFolders

DESCRIPTOR = 3
READ_BUFFER_BYTES = 1 << 16
PRINT_BUFFER_BYTES = 8192
# The clock that Node's `process.hrtime` reads.
CLOCK = time.CLOCK_MONOTONIC_RAW if sys.platform == "darwin" else time.CLOCK_MONOTONIC

Frame = tuple[bytes, int, Any]


def monotonic_ms() -> float:
    return time.clock_gettime(CLOCK) * 1000


class Channel:
    """The pipe to the host. A reader thread starts with the first request, so plain calls need none."""

    def __init__(self) -> None:
        os.set_inheritable(DESCRIPTOR, False)
        os.set_blocking(DESCRIPTOR, True)
        os.register_at_fork(after_in_child=self._close_in_child)
        self.lock = RLock()
        self.forked = False
        self._lines = open(DESCRIPTOR, "rb", READ_BUFFER_BYTES, closefd=False)
        self._inbox: SimpleQueue[Frame] | None = None
        self._open_requests: dict[int, Future[Any]] = {}
        self._last_request = 0

    def frames(self) -> Iterator[Frame]:
        """Yields every frame except replies."""
        while True:
            yield self._read() if self._inbox is None else self._inbox.get()

    def send(self, kind: bytes, task: int, body: Any) -> None:
        self.send_json(kind, task, encode(body))

    def send_json(self, kind: bytes, task: int, body: bytes) -> None:
        """Blocks until the whole frame is in the pipe. The host relies on this to know which tasks ran."""
        if self.forked:
            return
        frame = b"%b %d %b\n" % (kind, task, body)
        with self.lock:
            written = os.write(DESCRIPTOR, frame)
            while written < len(frame):
                written += os.write(DESCRIPTOR, memoryview(frame)[written:])

    def request(self, task: int, request: dict[str, Any]) -> Future[Any]:
        from concurrent.futures import Future

        with self.lock:
            self.read_in_background()
            self._last_request += 1
            body = encode({"number": self._last_request, "request": request})
            future = self._open_requests[self._last_request] = Future()
            self.send_json(b"request", task, body)
        return future

    def read_in_background(self) -> None:
        from queue import SimpleQueue

        if self._inbox is None:
            self._inbox = SimpleQueue()
            start_new_thread(self._read_forever, (self._inbox,))

    def _read_forever(self, inbox: SimpleQueue[Frame]) -> None:
        while True:
            kind, number, body = frame = self._read()
            if kind != b"reply":
                inbox.put(frame)
            elif (future := self._open_requests.pop(number)).set_running_or_notify_cancel():
                if "error" in body:
                    error = HostError(**body["error"])
                    error.request_number = number
                    future.set_exception(error)
                else:
                    future.set_result(body["value"])

    def _read(self) -> Frame:
        line = self._lines.readline()
        if not line:
            os._exit(0)
        kind, number, body = line.split(b" ", 2)
        value = _decode(body.decode())[0]
        if kind == b"run" and b"+" in body and re.search(rb"e\+\d{2,3}[,\]}]", body):
            value["hasExponent"] = True
        return kind, int(number), value

    def _close_in_child(self) -> None:
        """A forked child must not send frames, or keep the pipe open after the worker exits."""
        if not self.forked:
            os.close(DESCRIPTOR)
        self.forked = True
        self.lock = RLock()


_decode = json.JSONDecoder().raw_decode

running: dict[int, RunningTask] = {}


class RunningTask:
    """The worker's state for one call."""

    def __init__(
        self, channel: Channel, folders: RequestFolders, number: int, frame: dict[str, Any], started_ms: float
    ) -> None:
        self.channel = channel
        self.number = number
        self.frame = frame
        self._folders = folders
        #: With `concurrency` above 1, a call gets one only when it asks for its path.
        self.folder: RequestFolder | None = None
        self.started_ms = started_ms
        self.import_ms = 0.0
        #: The paths passed to `ctx.keep`, as an ordered set.
        self.keep: dict[str, None] = {}

    def expose_workdir(self) -> str:
        """The path for `ctx.workdir`. After the call has ended, that is a path that does not exist."""
        with self.channel.lock:
            if self.number not in running:
                return f"{self._folders.root}/ended"
            self.folder = self.folder or self._folders.acquire(None)
            self.folder.is_exposed = True
            return self.folder.path

    def send(self, kind: str, body: Any) -> None:
        self.channel.send(kind.encode(), self.number, body)

    def request(self, request: dict[str, Any]) -> Future[Any]:
        """Asks the host to fetch a URL, call a skill or call the model, which the worker may not do."""
        with self.channel.lock:
            if self.number not in running or self.channel.forked:
                raise SkillError("fetch, invoke and model work only in the process of a running call.")
            return self.channel.request(self.number, request)

    async def request_async(self, request: dict[str, Any]) -> Any:
        from asyncio import wrap_future

        return await wrap_future(self.request(request))


def current_number() -> int:
    """The task that started the current code, or 0. It may have finished, and left a thread running."""
    task = origin_task.get()
    return task.number if task else 0


class PrintSink(io.BufferedIOBase):
    """Sends printed output on the channel, so it arrives before its task's result, with its number."""

    def __init__(self, channel: Channel, descriptor: int, level: str) -> None:
        self.name = descriptor
        self._channel = channel
        self._level = level
        self.partial_lines: dict[int, bytes] = {}

    def write(self, content: Any, /) -> int:
        if self._channel.forked:
            return os.write(self.name, content)
        number = current_number()
        self.partial_lines[number] = buffered = self.partial_lines.get(number, b"") + content
        if buffered.endswith(b"\n") or number not in running or len(buffered) > PRINT_BUFFER_BYTES:
            self.flush_task(number)
        return len(content)

    def flush_task(self, number: int) -> None:
        if buffered := self.partial_lines.pop(number, b""):
            self._channel.send(
                b"print", number, {"level": self._level, "text": buffered.decode(errors="replace")}
            )

    def flush(self) -> None:
        self.flush_task(current_number())

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.name

    def close(self) -> None:
        """Stays open: if a skill wraps `sys.stdout.buffer` again, the old wrapper tries to close it."""


def capture_prints(channel: Channel) -> tuple[PrintSink, PrintSink]:
    inherit_origin()
    sinks = PrintSink(channel, 1, "info"), PrintSink(channel, 2, "warn")
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(sink, "utf-8", "backslashreplace", write_through=True) for sink in sinks
    )
    return sinks
