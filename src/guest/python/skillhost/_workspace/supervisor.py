"""A workspace's worker. It runs no code itself: it starts the interpreters and collects their output.

It also forwards requests to the host, for any process in the workspace. The sandbox has no sockets, so a
client creates the FIFOs `NAME.requests` and `NAME.replies`, and writes `NAME` to the FIFO named by
`SKILLHOST_CONNECT`. It then sends the frames `request ID JSON`, and receives `reply ID JSON`.
"""

from __future__ import annotations

import json
import os
import select
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from skillhost._worker.channel import DESCRIPTOR, Channel, monotonic_ms
from skillhost._workspace.client import CONNECT_VARIABLE
from skillhost._workspace.interpreters import INTERPRETERS, Interpreter

#: The capacity of a pipe, so one read empties it.
READ_BYTES = 16 * os.sysconf("SC_PAGESIZE")
NO_RUN_REPLY = b'{"error":{"code":"CANCELLED","message":"Skills can be called only during a run."}}'


class Run:
    def __init__(self, number: int, frame: dict[str, Any], interpreter: Interpreter, restarted: bool) -> None:
        self.number = number
        self.id: str = frame["id"]
        self.interpreter = interpreter
        self.restarted = restarted
        self.started_ms = monotonic_ms()
        self.deadline_ms: float = self.started_ms + frame["input"]["timeoutMs"]
        self.exit_code: int | None = None


class Supervisor:
    def __init__(self) -> None:
        self._channel = Channel()
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], object]] = {}
        #: A `WorkspaceConfig`.
        self._config: dict[str, Any] = {}
        self._interpreters: dict[str, Interpreter] = {}
        #: The languages whose interpreter has exited since their last run.
        self._lost: set[str] = set()
        self._run: Run | None = None
        self._output = {"stdout": bytearray(), "stderr": bytearray()}
        self._output_pipes: dict[int, bytearray] = {}
        #: By the number of a request to the host: the client's connection, and its own id for the request.
        self._requests: dict[int, tuple[int, bytes]] = {}
        self._last_request = 0
        #: By connection: the part of its replies that the client has yet to read.
        self._unsent: dict[int, bytearray] = {}

    def serve(self) -> None:
        self._channel.send(b"ready", 0, {"clockMs": monotonic_ms()})
        self._read_lines(DESCRIPTOR, self._on_frame, on_close=lambda: os._exit(0))
        connect = os.environ[CONNECT_VARIABLE] = f"{os.environ['HOME']}/.connect"
        os.mkfifo(connect)
        self._read_lines(os.open(connect, os.O_RDWR), self._accept)
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        self._watch(signals, partial(self._reap, signals))
        while True:
            wait_ms = max(0, self._run.deadline_ms - monotonic_ms()) if self._run else None
            ready = [(number, self._handlers[number]) for number, _ in self._poll.poll(wait_ms)]
            for descriptor, handler in ready:
                # An earlier handler may have closed the descriptor, and even reused its number.
                if self._handlers.get(descriptor) is handler:
                    handler()
            if self._run:
                self._finish_if_over(self._run)

    def _on_frame(self, line: bytes) -> None:
        kind, number, body = line.split(b" ", 2)
        if kind == b"setup":
            self._config = json.loads(json.loads(body)["config"])
            os.chdir(os.environ["WORKSPACE"])
        elif kind == b"run":
            self._start_run(int(number), json.loads(body))
        elif kind == b"reply" and (request := self._requests.pop(int(number), None)):
            self._reply(*request, body)

    def _start_run(self, number: int, frame: dict[str, Any]) -> None:
        language = frame["input"]["language"]
        self._reap()
        try:
            interpreter = self._interpreters.get(language) or self._start_interpreter(language)
        except OSError as error:
            thrown = {"code": "UNAVAILABLE", "message": f"{language} cannot be started: {error}"}
            return self._channel.send(b"done", number, {"thrown": thrown})
        self._run = Run(number, frame, interpreter, language in self._lost)
        self._lost.discard(language)
        with suppress(BrokenPipeError):  # It has exited, which ends the run.
            interpreter.send(frame["input"]["code"])

    def _start_interpreter(self, language: str) -> Interpreter:
        interpreter = self._interpreters[language] = INTERPRETERS[language](self._config)
        for descriptor, name in ((interpreter.stdout, "stdout"), (interpreter.stderr, "stderr")):
            self._output_pipes[descriptor] = self._output[name]
            os.set_blocking(descriptor, False)
            self._watch(descriptor, partial(self._read_output, descriptor))
        self._read_lines(interpreter.status, lambda line: self._set_exit_code(interpreter, int(line)))
        return interpreter

    def _set_exit_code(self, interpreter: Interpreter, code: int) -> None:
        if self._run and self._run.interpreter is interpreter:
            self._run.exit_code = code

    def _reap(self, signals: int | None = None) -> None:
        """This process adopts the orphans of the workspace, so not every child is an interpreter."""
        if signals is not None:
            os.read(signals, select.PIPE_BUF)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for language, interpreter in list(self._interpreters.items()):
                    if interpreter.pid == ended[0]:
                        self._on_exit(language, os.waitstatus_to_exitcode(ended[1]))

    def _on_exit(self, language: str, code: int) -> None:
        interpreter = self._interpreters.pop(language)
        self._set_exit_code(interpreter, code if code >= 0 else 128 - code)
        if interpreter.keeps_state:
            os.close(interpreter.commands)
            self._lost.add(language)

    def _read_output(self, descriptor: int) -> None:
        output = self._output_pipes[descriptor]
        with suppress(BlockingIOError):
            if chunk := os.read(descriptor, READ_BYTES):
                output += chunk
            else:
                del self._output_pipes[descriptor]
                self._close(descriptor)
        if not self._run:
            del output[: -self._config["backgroundBytes"]]

    def _finish_if_over(self, run: Run) -> None:
        if sum(map(len, self._output.values())) > self._config["outputBytes"]:
            self._finish(run, {"stopped": "output"})
        elif run.exit_code is not None:
            self._finish(run, {"exit_code": run.exit_code})
        elif monotonic_ms() >= run.deadline_ms:
            self._finish(run, {"stopped": "timeout"})

    def _finish(self, run: Run, data: dict[str, Any]) -> None:
        for descriptor in list(self._output_pipes):
            self._read_output(descriptor)
        for name, output in self._output.items():
            content = run.interpreter.tidy(bytes(output)) if name == "stderr" else bytes(output)
            data[name] = self._trim(content, f"{run.id}.{name}.txt")
            output.clear()
        self._run = None
        data["restarted"] = run.restarted
        self._channel.send(b"done", run.number, {"data": data, "runMs": monotonic_ms() - run.started_ms})

    def _trim(self, content: bytes, file_name: str) -> str:
        """Keeps the start and the end of long output, and leaves the whole of it in a file."""
        text = content.decode(errors="replace")
        half = self._config["outputChars"] // 2
        if len(text) <= 2 * half:
            return text
        try:
            where = f"The whole output is in {self._save_output(content, file_name)}"
        except OSError as error:
            where = f"The whole output could not be saved: {error.strerror}"
        return f"{text[:half]}\n[{len(text) - 2 * half} characters were trimmed. {where}]\n{text[-half:]}"

    def _save_output(self, content: bytes, file_name: str) -> str:
        folder = f"{os.environ['WORKSPACE']}/{self._config['outputFolder']}"
        os.makedirs(folder, exist_ok=True)
        newest_first = sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime)
        # They count towards the workspace's size, and must not crowd out its own files.
        kept_bytes = len(content)
        for count, entry in enumerate(newest_first, 2):
            kept_bytes += entry.stat().st_size
            if count > self._config["outputFiles"] or kept_bytes > 2 * self._config["outputBytes"]:
                os.unlink(entry)
        with open(f"{folder}/{file_name}", "wb") as file:
            file.write(content)
        return f"{self._config['outputFolder']}/{file_name}"

    def _accept(self, name: bytes) -> None:
        with suppress(OSError):  # The client has exited.
            replies = os.open(name + b".replies", os.O_WRONLY | os.O_NONBLOCK)
            requests = os.open(name + b".requests", os.O_RDONLY | os.O_NONBLOCK)
            self._unsent[replies] = bytearray()
            self._read_lines(requests, partial(self._forward, replies), partial(self._disconnect, replies))
        for suffix in (b".requests", b".replies"):
            with suppress(OSError):
                os.unlink(name + suffix)

    def _forward(self, connection: int, line: bytes) -> None:
        _, client_id, request = line.split(b" ", 2)
        if not self._run:
            return self._reply(connection, client_id, NO_RUN_REPLY)
        self._last_request += 1
        self._requests[self._last_request] = connection, client_id
        body = b'{"number":%d,"request":%b}' % (self._last_request, request)
        self._channel.send_json(b"request", self._run.number, body)

    def _reply(self, connection: int, client_id: bytes, body: bytes) -> None:
        self._unsent[connection] += b"reply %b %b\n" % (client_id, body)
        self._watch(connection, partial(self._send_replies, connection), select.POLLOUT)

    def _send_replies(self, connection: int) -> None:
        unsent = self._unsent[connection]
        try:
            del unsent[: os.write(connection, unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            unsent.clear()
        if not unsent:
            self._unwatch(connection)

    def _disconnect(self, connection: int) -> None:
        self._requests = {number: each for number, each in self._requests.items() if each[0] != connection}
        del self._unsent[connection]
        self._close(connection)

    def _read_lines(
        self, descriptor: int, on_line: Callable[[bytes], None], on_close: Callable[[], None] = lambda: None
    ) -> None:
        partial_line = bytearray()

        def read() -> None:
            chunk = os.read(descriptor, READ_BYTES)
            if not chunk:
                self._close(descriptor)
                return on_close()
            *line_ends, rest = chunk.split(b"\n")
            for end in line_ends:
                on_line(bytes(partial_line) + end)
                partial_line.clear()
            partial_line.extend(rest)

        self._watch(descriptor, read)

    def _watch(self, descriptor: int, handler: Callable[[], object], event: int = select.POLLIN) -> None:
        self._handlers[descriptor] = handler
        self._poll.register(descriptor, event)

    def _unwatch(self, descriptor: int) -> None:
        if self._handlers.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def _close(self, descriptor: int) -> None:
        self._unwatch(descriptor)
        os.close(descriptor)
