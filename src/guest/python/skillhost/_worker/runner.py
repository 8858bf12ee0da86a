from __future__ import annotations

import os
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from skillhost._worker.channel import Channel, monotonic_ms
from skillhost._worker.folders import Folders
from skillhost._worker.job import Job, origin, running
from skillhost._worker.prints import capture_prints
from skillhost._worker.results import result_fields, thrown_fields
from skillhost._worker.skill_code import SkillCode, mount
from skillhost._worker.values import encode

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


def main() -> None:
    channel = Channel()
    channel.send(b"ready", 0, {"clockMs": monotonic_ms()})
    setup = next(channel.frames())[2]
    runner = Runner(channel, setup)
    if setup["concurrency"] == 1:
        runner.serve_in_turn()
    else:
        from skillhost._worker.concurrent_jobs import serve_concurrently

        serve_concurrently(runner)


class Runner:
    """Runs jobs and answers them."""

    def __init__(self, channel: Channel, setup: dict[str, Any]) -> None:
        self.channel = channel
        self.setup = setup
        self._folders = Folders(setup)
        self._sinks = capture_prints(channel)
        self._loaded: dict[str, SkillCode] = {}
        self._loop: AbstractEventLoop | None = None
        # The host has taken back the jobs that it sent to wait, so none of them may start.
        self._drops_waiting = False
        self._spoiled = False
        mount(setup["codeDir"])
        if "preload" in setup:
            try:
                self._import(setup["preload"])
            except Exception:
                pass  # The first job imports it again, and is told why that fails.

    def serve_in_turn(self) -> None:
        for kind, number, order in self.channel.frames():
            if kind != b"run" or not (job := self.begin(number, order)) or not (code := self.load(job)):
                continue
            try:
                output = self._resolve(code.call(job))
                self.answer(job, result_fields(output, code.summarize, self.setup["resultBytes"]))
            except BaseException as error:
                self.fail(job, code, error)

    def begin(self, number: int, order: dict[str, Any]) -> Job | None:
        now_ms = monotonic_ms()
        if "startByMs" not in order:
            self._drops_waiting = False
        elif self._drops_waiting:
            return None
        elif now_ms > order["startByMs"]:
            self._drops_waiting = True
            self.channel.send(b"skipped", number, None)
            return None
        try:
            workdir = self._folders.take(order.get("folder"))
        except OSError as error:  # A full disk, say.
            self._drops_waiting = True
            self.channel.send(b"done", number, {"thrown": self._describe(error), "spoiled": True})
            return None
        job = running[number] = Job(self.channel, number, order, workdir, now_ms)
        origin.set(job)
        return job

    def load(self, job: Job) -> SkillCode | None:
        """The job's code. If that cannot be imported, the job is answered."""
        if code := self._loaded.get(job.order["role"]):
            return code
        try:
            code = self._import(job.order["role"])
        except BaseException as error:
            # A failed import is final for this process, unless it is only the validator's.
            self._spoiled = "handler" not in self._loaded
            self.answer(job, thrown_fields({**self._describe(error), "whileLoading": True}))
        job.import_ms = monotonic_ms() - job.started_ms
        return code

    def fail(self, job: Job, code: SkillCode, error: BaseException) -> None:
        if isinstance(error, SystemExit) and self.channel.forked:
            raise error
        if code.validates:
            self.answer(job, b'"data":' + encode([str(error) or type(error).__name__]))
        else:
            self.answer(job, thrown_fields(self._describe(error)))

    def answer(self, job: Job, fields: bytes) -> None:
        if self.channel.forked:
            os._exit(0)
        for sink in self._sinks:
            sink.flush_job(job.number)
        with self.channel.lock:
            del running[job.number]
        fields += b',"runMs":%.2f' % (monotonic_ms() - job.started_ms - job.import_ms)
        if job.keep:
            fields += b',"keep":' + encode(list(job.keep))
        if used := self._folders.release(job.workdir, job.order.get("folder")):
            fields += b',"used":' + encode(used)
            self._drops_waiting = True
        if self._spoiled or (not running and _has_children()):
            fields += b',"spoiled":true'
            self._drops_waiting = True
        self.channel.send_json(b"done", job.number, b"{%b}" % fields)

    def _resolve(self, value: Any) -> Any:
        if type(value) is dict or not isinstance(value, Awaitable):
            return value
        if self._loop is None:
            import asyncio

            # One loop for all calls, so that what a module keeps between them stays usable.
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(value)

    def _import(self, role: str) -> SkillCode:
        code = self._loaded[role] = SkillCode(role, self.setup["entries"][role], self.setup["config"])
        self.channel.send(b"loaded", 0, None)
        return code

    def _describe(self, error: BaseException) -> dict[str, Any]:
        from skillhost._worker.thrown import describe_thrown

        return describe_thrown(error, self.setup["codeDir"])


def _has_children() -> bool:
    """The worker adopts orphans, so this sees every process that a call left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True
