"""With `concurrency` above 1: `async def` handlers share an event loop, and plain ones get threads."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Thread
from typing import Any

from skillhost._worker.job import Job
from skillhost._worker.results import result_fields
from skillhost._worker.runner import Runner
from skillhost._worker.skill_code import SkillCode


def serve_concurrently(runner: Runner) -> None:
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    threads = ThreadPoolExecutor(runner.setup["concurrency"])
    # A thread cannot be cancelled; the host ends its process instead.
    cancellable: set[int] = set()
    tasks: dict[int, asyncio.Task[None]] = {}

    async def run(job: Job, code: SkillCode) -> None:
        try:
            if code.is_async:
                output = code.call(job)
            else:
                output = await loop.run_in_executor(threads, copy_context().run, code.call, job)
            if isinstance(output, Awaitable):
                cancellable.add(job.number)
                output = await output
            parts = output, code.summarize, runner.setup["resultBytes"]
            fields = (
                await asyncio.to_thread(result_fields, *parts) if code.summarize else result_fields(*parts)
            )
            runner.answer(job, fields)
        except BaseException as error:
            runner.fail(job, code, error)
        finally:
            cancellable.discard(job.number)
            del tasks[job.number]

    def take(kind: bytes, number: int, order: Any) -> None:
        if kind == b"cancel":
            runner.channel.send(b"heard", number, None)
            if number in cancellable:
                tasks[number].cancel()
        elif (job := runner.begin(number, order)) and (code := runner.load(job)):
            tasks[number] = loop.create_task(run(job, code))

    def forward() -> None:
        for frame in runner.channel.frames():
            loop.call_soon_threadsafe(take, *frame)

    runner.channel.read_in_background()
    Thread(target=forward, daemon=True).start()
    loop.run_forever()
