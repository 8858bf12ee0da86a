"""The worker's end of the protocol: frames, the running tasks, requests to the host, and printed output."""

from __future__ import annotations

import io
import json
import os
import re
import sys
import time
from _signal import default_int_handler, getsignal  # type: ignore[import-not-found]
from _thread import RLock, get_ident, start_new_thread
from collections.abc import Callable, Iterator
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
STANDARD_SIGNALS = range(1, 32)
# The clock that Node's `process.hrtime` reads.
CLOCK = time.CLOCK_MONOTONIC_RAW if sys.platform == "darwin" else time.CLOCK_MONOTONIC

Frame = tuple[bytes, int, Any]


def monotonic_ms() -> float:
    return time.clock_gettime(CLOCK) * 1000


class Channel:
    """The pipe to the host. The main thread reads it, until a request needs a reader thread."""

    def __init__(self) -> None:
        os.set_inheritable(DESCRIPTOR, False)
        os.set_blocking(DESCRIPTOR, True)
        os.register_at_fork(after_in_child=self._close_in_child)
        self.lock = RLock()
        self.forked = False
        self._lines = open(DESCRIPTOR, "rb", READ_BUFFER_BYTES, closefd=False)
        self._main_thread = get_ident()
        self._main_awaits_reply = False
        # Frames that the main thread read while it waited for a reply.
        self._backlog: list[Frame] = []
        self._inbox: SimpleQueue[Frame] | None = None
        self._open_requests: dict[int, Future[Any]] = {}
        self._last_request = 0

    def frames(self) -> Iterator[Frame]:
        """Yields every frame except replies."""
        while True:
            if self._backlog:
                yield self._backlog.pop(0)
            else:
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

    def request(self, task: RunningTask, request: dict[str, Any]) -> Any:
        """Returns the reply. Getting it from a reader thread would double the cost of a small call."""
        own_number = None
        with self.lock:
            is_reader = self._inbox is None and get_ident() == self._main_thread
            if is_reader and not self._main_awaits_reply and not _handles_signals():
                own_number = self._send_request(task, request)
                self._main_awaits_reply = True
        if own_number is None:
            return self.submit(task, request).result()
        is_answered = False
        try:
            while True:
                kind, number, body = frame = self._read()
                if is_answered := kind == b"reply" and number == own_number:
                    return _value_of(number, body)
                self._deliver(frame, self._backlog.append)
        finally:
            with self.lock:
                self._main_awaits_reply = False
                # The wait may have been interrupted, or another thread may be waiting.
                if self._open_requests or not is_answered:
                    self.read_in_background()

    def submit(self, task: RunningTask, request: dict[str, Any]) -> Future[Any]:
        from concurrent.futures import Future

        with self.lock:
            future: Future[Any] = Future()
            self._open_requests[self._send_request(task, request)] = future
            if not self._main_awaits_reply:
                self.read_in_background()
        return future

    def read_in_background(self) -> None:
        from queue import SimpleQueue

        if self._inbox is None:
            self._inbox = SimpleQueue()
            start_new_thread(self._read_forever, (self._inbox,))

    def _send_request(self, task: RunningTask, request: dict[str, Any]) -> int:
        if task.number not in running or self.forked:
            raise SkillError("fetch, invoke and model work only in the process of a running call.")
        self._last_request += 1
        self.send(b"request", task.number, {"number": self._last_request, "request": request})
        return self._last_request

    def _read_forever(self, inbox: SimpleQueue[Frame]) -> None:
        while True:
            self._deliver(self._read(), inbox.put)

    def _deliver(self, frame: Frame, enqueue: Callable[[Frame], None]) -> None:
        kind, number, body = frame
        if kind != b"reply":
            return enqueue(frame)
        with self.lock:
            future = self._open_requests.pop(number, None)
        if future and future.set_running_or_notify_cancel():
            try:
                future.set_result(_value_of(number, body))
            except HostError as error:
                future.set_exception(error)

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


def _handles_signals() -> bool:
    """A signal handler can run during a read. Its exception would lose data, and its request would hang."""
    return any(each is not default_int_handler for each in filter(callable, map(getsignal, STANDARD_SIGNALS)))


def _value_of(number: int, reply: dict[str, Any]) -> Any:
    if "error" not in reply:
        return reply["value"]
    error = HostError(**reply["error"])
    error.request_number = number
    raise error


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

    def request(self, request: dict[str, Any]) -> Any:
        """Asks the host to fetch a URL, call a skill or call the model, which the worker may not do."""
        return self.channel.request(self, request)

    async def request_async(self, request: dict[str, Any]) -> Any:
        from asyncio import wrap_future

        return await wrap_future(self.channel.submit(self, request))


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
