from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from skillhost._worker.channel import Channel
from skillhost.errors import SkillError

if TYPE_CHECKING:
    from concurrent.futures import Future

running: dict[int, Job] = {}
origin: ContextVar[Job | None] = ContextVar("origin", default=None)


class Job:
    """One call, while the worker has it."""

    def __init__(
        self, channel: Channel, number: int, order: dict[str, Any], workdir: str, started_ms: float
    ) -> None:
        self.channel = channel
        self.number = number
        self.order = order
        self.workdir = workdir
        self.started_ms = started_ms
        self.import_ms = 0.0
        #: An ordered set.
        self.keep: dict[str, None] = {}

    def send(self, kind: str, body: Any) -> None:
        self.channel.send(kind.encode(), self.number, body)

    def ask(self, request: dict[str, Any]) -> Future[Any]:
        """Has the host do what the worker may not: fetch, call a skill, ask the model."""
        with self.channel.lock:
            if self.number not in running or self.channel.forked:
                raise SkillError("fetch, invoke and model work only in the process of a running call.")
            return self.channel.ask(self.number, request)

    async def ask_async(self, request: dict[str, Any]) -> Any:
        from asyncio import wrap_future

        return await wrap_future(self.ask(request))


def current_number() -> int:
    """The job that a print belongs to, or 0. A thread that a handler starts has no origin."""
    job = origin.get()
    if job and job.number in running:
        return job.number
    numbers = list(running)
    return numbers[0] if len(numbers) == 1 else 0
