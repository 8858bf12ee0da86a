"""With `concurrency` above 1: `async def` handlers share an event loop, and others run in threads."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Thread
from typing import Any

from skillhost._worker.channel import RunningTask
from skillhost._worker.runner import Runner
from skillhost._worker.skill_code import SkillCode, result_fields


def serve_concurrently(runner: Runner) -> None:
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    threads = ThreadPoolExecutor(runner.setup["concurrency"])
    # A thread cannot be cancelled; the host kills the process instead.
    cancellable: set[int] = set()
    coroutines: dict[int, asyncio.Task[None]] = {}

    async def run(task: RunningTask, code: SkillCode) -> None:
        try:
            if code.is_async:
                output = code.call(task)
            else:
                output = await loop.run_in_executor(threads, copy_context().run, code.call, task)
            if isinstance(output, Awaitable):
                cancellable.add(task.number)
                output = await output
            args = output, code.summarize, runner.setup["resultBytes"]
            fields = await asyncio.to_thread(result_fields, *args) if code.summarize else result_fields(*args)
            runner.send_done(task, fields)
        except BaseException as error:
            runner.fail(task, code, error)
        finally:
            cancellable.discard(task.number)
            del coroutines[task.number]

    def on_frame(kind: bytes, number: int, frame: Any) -> None:
        if kind == b"cancel":
            runner.channel.send(b"ack", number, None)
            if number in cancellable:
                coroutines[number].cancel()
        elif (task := runner.begin(number, frame)) and (code := runner.load(task)):
            coroutines[number] = loop.create_task(run(task, code))

    def forward() -> None:
        for frame in runner.channel.frames():
            loop.call_soon_threadsafe(on_frame, *frame)

    runner.channel.read_in_background()
    Thread(target=forward, daemon=True).start()
    loop.run_forever()
