"""Tracks which task started the current code, so that a thread's prints go to the right call."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from threading import Thread
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    from skillhost._worker.channel import RunningTask

origin_task: ContextVar[RunningTask | None] = ContextVar("origin_task", default=None)


def inherit_origin() -> None:
    """A new thread has no context. An executor's threads outlive a call, so each job carries its own."""
    start, submit = Thread.start, ThreadPoolExecutor.submit

    def start_with_origin(thread: Thread) -> None:
        vars(thread)["run"] = _with_origin(thread.run)
        start(thread)

    def submit_with_origin(executor: ThreadPoolExecutor, job: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(executor, _with_origin(job), *args, **kwargs)

    Thread.start = start_with_origin  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_with_origin  # type: ignore[method-assign,assignment]


def _with_origin(function: Callable[..., Any]) -> Callable[..., Any]:
    task = origin_task.get()

    def run(*args: Any, **kwargs: Any) -> Any:
        origin_task.set(task)
        return function(*args, **kwargs)

    return run
