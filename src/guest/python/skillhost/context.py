from __future__ import annotations

import json as jsonlib
import os
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from skillhost.errors import SkillError
from skillhost.fetch import Response, fetch_request

if TYPE_CHECKING:
    from skillhost._worker.job import Job


class Log:
    """Writes a line to the service's log, under the call's id. Called by itself, it logs at `info`."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def debug(self, *values: object) -> None:
        self._write("debug", values)

    def info(self, *values: object) -> None:
        self._write("info", values)

    def warning(self, *values: object) -> None:
        self._write("warn", values)

    def error(self, *values: object) -> None:
        self._write("error", values)

    __call__ = info
    warn = warning

    def _write(self, level: str, values: tuple[object, ...]) -> None:
        self._job.send("log", {"level": level, "text": " ".join(map(str, values)) + "\n"})


class Context:
    """Given to a handler that names a parameter `ctx`."""

    def __init__(self, job: Job, config_text: str) -> None:
        time_left_ms = job.order["timeLeftMs"]
        #: This call's id, as the caller and the log see it.
        self.id: str = job.order["id"]
        #: This call's own folder, deleted afterwards. With `concurrency: 1` it is the working directory.
        self.workdir: str = job.workdir
        #: Put it before names in other systems, so that two calls never collide there.
        self.namespace: str = f"{self.id}_"
        #: Facts from the caller's own code, which a model cannot write: who the user is, for one.
        self.context: dict[str, Any] = job.order["context"]
        #: When the call will be stopped, on the clock of `time.time()`.
        self.deadline: float = (
            float("inf") if time_left_ms is None else time.time() + (time_left_ms - job.import_ms) / 1000
        )
        self.log: Log = Log(job)
        self._job = job
        self._config_text = config_text

    @cached_property
    def config(self) -> dict[str, Any]:
        """The skill's `config.json`, with `${VAR}` expanded."""
        config: dict[str, Any] = jsonlib.loads(self._config_text)
        return config

    def progress(self, fraction: float, message: str | None = None) -> None:
        """Reports how much of the work is done, from 0 to 1."""
        self._job.send("progress", {"fraction": fraction, "message": message})

    def keep(self, path: str | os.PathLike[str]) -> None:
        """Returns a file in `workdir` to the caller, as it is when the handler returns."""
        inside = os.path.relpath(os.path.join(self.workdir, path), self.workdir)
        if inside.split("/")[0] == "..":
            raise SkillError("ctx.keep takes only files in the request folder.", "PERMISSION_DENIED")
        self._job.keep[inside] = None

    def fetch(
        self,
        url: str,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        data: str | bytes | Mapping[str, Any] | None = None,
    ) -> Response:
        """An HTTP request to a host in `permissions.network`."""
        return Response(self._job.ask(fetch_request(url, method, headers, json, data)).result())

    async def afetch(
        self,
        url: str,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        data: str | bytes | Mapping[str, Any] | None = None,
    ) -> Response:
        return Response(await self._job.ask_async(fetch_request(url, method, headers, json, data)))

    def invoke(self, ref: str, input: Mapping[str, Any] | None = None) -> Any:
        """Calls a skill in `permissions.skills` and gives its data. Raises `SkillError` if it fails."""
        return self._job.ask({"type": "invoke", "ref": ref, "input": input or {}}).result()

    async def ainvoke(self, ref: str, input: Mapping[str, Any] | None = None) -> Any:
        return await self._job.ask_async({"type": "invoke", "ref": ref, "input": input or {}})

    def model(self, messages: str | Sequence[Mapping[str, str]]) -> str:
        """Asks the service's model and gives its text. Needs `permissions.model`."""
        return str(self._job.ask({"type": "model", "messages": messages}).result())

    async def amodel(self, messages: str | Sequence[Mapping[str, str]]) -> str:
        return str(await self._job.ask_async({"type": "model", "messages": messages}))
