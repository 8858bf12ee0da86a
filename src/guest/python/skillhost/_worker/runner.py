from __future__ import annotations

import os
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from skillhost._worker.channel import Channel, RunningTask, capture_prints, monotonic_ms, running
from skillhost._worker.folders import RequestFolders
from skillhost._worker.origin import origin_task
from skillhost._worker.skill_code import SkillCode, mount, result_fields, thrown_fields
from skillhost._worker.values import encode

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# A call that starts this soon after another has ended need not check its folder again.
BACK_TO_BACK_MS = 0.05


class Runner:
    """Runs tasks and sends their results."""

    def __init__(self, channel: Channel, setup: dict[str, Any]) -> None:
        self.channel = channel
        self.setup = setup
        self._folders = RequestFolders(setup)
        self._sinks = capture_prints(channel)
        self._loaded: dict[str, SkillCode] = {}
        self._loop: AbstractEventLoop | None = None
        # The host has reclaimed the pipelined tasks, so none of them may start.
        self._drops_pipelined = False
        self._must_restart = False
        self._last_done_ms = 0.0
        mount(setup["codeDir"])
        if "preload" in setup:
            try:
                self._import(setup["preload"])
            except Exception:
                pass  # The first task imports it again, and reports the error.

    def serve_sequentially(self) -> None:
        for kind, number, frame in self.channel.frames():
            if kind != b"run" or not (task := self.begin(number, frame)) or not (code := self.load(task)):
                continue
            try:
                output = self._resolve(code.call(task))
                self.send_done(task, result_fields(output, code.summarize, self.setup["resultBytes"]))
            except BaseException as error:
                self.fail(task, code, error)

    def begin(self, number: int, frame: dict[str, Any]) -> RunningTask | None:
        now_ms = monotonic_ms()
        if "startByMs" not in frame:
            self._drops_pipelined = False
        elif self._drops_pipelined:
            return None
        elif now_ms > frame["startByMs"]:
            self._drops_pipelined = True
            self.channel.send(b"skipped", number, None)
            return None
        task = RunningTask(self.channel, self._folders, number, frame, now_ms)
        try:
            if self.setup["concurrency"] == 1 or "folder" in frame:
                just_released = now_ms - self._last_done_ms < BACK_TO_BACK_MS
                task.folder = self._folders.acquire(frame.get("folder"), just_released)
        except OSError as error:  # For example, the disk is full.
            self._drops_pipelined = True
            self.channel.send(b"done", number, {"thrown": self._describe(error), "mustRestart": True})
            return None
        running[number] = task
        origin_task.set(task)
        return task

    def load(self, task: RunningTask) -> SkillCode | None:
        """Returns the task's code. If the import fails, this fails the task."""
        if code := self._loaded.get(task.frame["role"]):
            return code
        try:
            code = self._import(task.frame["role"])
        except BaseException as error:
            # After a failed import the process must restart, unless its handler has loaded.
            self._must_restart = "handler" not in self._loaded
            self.send_done(task, thrown_fields({**self._describe(error), "whileLoading": True}))
        task.import_ms = monotonic_ms() - task.started_ms
        return code

    def fail(self, task: RunningTask, code: SkillCode, error: BaseException) -> None:
        if isinstance(error, SystemExit) and self.channel.forked:
            raise error
        if code.validates:
            self.send_done(task, b'"data":' + encode([str(error) or type(error).__name__]))
        else:
            self.send_done(task, thrown_fields(self._describe(error)))

    def send_done(self, task: RunningTask, fields: bytes) -> None:
        if self.channel.forked:
            os._exit(0)
        for sink in self._sinks:
            if sink.partial_lines:
                sink.flush_task(task.number)
        with self.channel.lock:
            del running[task.number]
            folder = task.folder and self._folders.release(task.folder, task.keep)
        self._last_done_ms = monotonic_ms()
        run_ms = self._last_done_ms - task.started_ms - task.import_ms
        if folder:
            fields += b"," + encode(folder)[1:-1]
            self._drops_pipelined |= "used" in folder
        if self._must_restart or (not running and _has_children()):
            fields += b',"mustRestart":true'
            self._drops_pipelined = True
        self.channel.send_json(b"done", task.number, b'{%b,"runMs":%.2f}' % (fields, run_ms))

    def _resolve(self, value: Any) -> Any:
        if type(value) is dict or not isinstance(value, Awaitable):
            return value
        if self._loop is None:
            import asyncio

            # One loop for all calls, so that objects that a module keeps between calls stay usable.
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(value)

    def _import(self, role: str) -> SkillCode:
        code = self._loaded[role] = SkillCode(role, self.setup["entries"][role], self.setup["config"])
        if role == "handler" and "inspectPort" in self.setup:
            code.attach_debugger()
        self.channel.send(b"loaded", 0, None)
        return code

    def _describe(self, error: BaseException) -> dict[str, Any]:
        from skillhost._worker.thrown import describe_thrown

        return describe_thrown(error, self.setup["codeDir"])


def _has_children() -> bool:
    """The worker adopts orphans, so this finds every process that a call left running."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True
