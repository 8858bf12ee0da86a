from __future__ import annotations

import json as jsonlib
import os
import re
import time
from binascii import a2b_base64, b2a_base64
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from skillhost._worker.values import encode, plain
from skillhost.errors import SkillError

if TYPE_CHECKING:
    from skillhost._worker.channel import RunningTask


class Log:
    """Writes a line to the service's log, under the call's id. Calling it directly logs at `info`."""

    def __init__(self, task: RunningTask) -> None:
        self._task = task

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
        self._task.send("log", {"level": level, "text": " ".join(map(str, values)) + "\n"})


class Context:
    """Passed to a handler that has a parameter named `ctx`."""

    def __init__(self, task: RunningTask, config_text: str) -> None:
        time_left_ms = task.frame["timeLeftMs"]
        #: This call's id, as shown in the result and the log.
        self.id: str = task.frame["id"]
        #: A unique prefix for names in other systems, so that two calls never collide there.
        self.namespace: str = f"{self.id}_"
        #: The same on every attempt of this call or workflow step. Send it as an `Idempotency-Key`.
        self.idempotency_key: str = task.frame.get("idempotencyKey", self.id)
        #: Values set by the calling program, such as the user's identity. A model cannot set them.
        self.context: dict[str, Any] = task.frame["context"]
        #: When the call will be stopped, comparable with `time.time()`.
        self.deadline: float = (
            float("inf") if time_left_ms is None else time.time() + (time_left_ms - task.import_ms) / 1000
        )
        self.log: Log = Log(task)
        self._task = task
        self._config_text = config_text

    @cached_property
    def workdir(self) -> str:
        """This call's own folder, deleted afterwards. With `concurrency: 1` it is the working directory."""
        return self._task.expose_workdir()

    @cached_property
    def config(self) -> dict[str, Any]:
        """The skill's `config.json`, with `${VAR}` expanded."""
        config: dict[str, Any] = jsonlib.loads(self._config_text)
        return config

    @property
    def secrets(self) -> Mapping[str, str]:
        """The secrets that were sent with this call, if they are listed in `permissions.secrets`."""
        secrets: Mapping[str, str] = self._task.frame.get("secrets", {})
        return secrets

    def progress(self, fraction: float, message: str | None = None) -> None:
        """Reports how much of the work is done, from 0 to 1."""
        self._task.send("progress", {"fraction": fraction, "message": message})

    def keep(self, path: str | os.PathLike[str]) -> None:
        """Returns a file in `workdir` to the caller, as it is when the handler returns."""
        relative_path = os.path.relpath(os.path.join(self.workdir, path), self.workdir)
        if relative_path.split("/")[0] == "..":
            raise SkillError("ctx.keep accepts only files in the request folder.", "PERMISSION_DENIED")
        self._task.keep[relative_path] = None

    def fetch(
        self,
        url: str,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        data: str | bytes | Mapping[str, Any] | None = None,
    ) -> Response:
        """Sends an HTTP request to a host in `permissions.network`."""
        return Response(self._task.request(fetch_request(url, method, headers, json, data)))

    async def afetch(
        self,
        url: str,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        data: str | bytes | Mapping[str, Any] | None = None,
    ) -> Response:
        return Response(await self._task.request_async(fetch_request(url, method, headers, json, data)))

    def invoke(self, ref: str, input: Mapping[str, Any] | str | None = None) -> Any:
        """Calls a skill in `permissions.skills` and returns its data. Raises `SkillError` if it fails."""
        return self._task.request({"type": "invoke", "ref": ref, "input": input or {}})

    async def ainvoke(self, ref: str, input: Mapping[str, Any] | str | None = None) -> Any:
        return await self._task.request_async({"type": "invoke", "ref": ref, "input": input or {}})

    def model(self, messages: str | Sequence[Mapping[str, str]]) -> str:
        """Calls the service's model and returns its text. Requires `permissions.model`."""
        return str(self._task.request({"type": "model", "messages": messages}))

    async def amodel(self, messages: str | Sequence[Mapping[str, str]]) -> str:
        return str(await self._task.request_async({"type": "model", "messages": messages}))


class Response:
    """The result of `ctx.fetch`. Header names are in lower case."""

    def __init__(self, fetched: Mapping[str, Any]) -> None:
        self.url: str = fetched["url"]
        self.status: int = fetched["status"]
        self.ok: bool = 200 <= self.status < 300
        self.headers: dict[str, str] = {}
        for name, value in fetched["headers"]:
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
        self.content: bytes = a2b_base64(fetched["body"])

    @property
    def text(self) -> str:
        content_type = self.headers.get("content-type", "")
        charset = re.search(r'(?i);\s*charset="?([^\s";]+)', content_type) if ";" in content_type else None
        try:
            return self.content.decode(charset[1] if charset else "utf-8", "replace")
        except LookupError:
            return self.content.decode("utf-8", "replace")

    def json(self) -> Any:
        return jsonlib.loads(self.text.removeprefix("\ufeff"))


def fetch_request(
    url: str,
    method: str,
    headers: Mapping[str, str] | None,
    json: Any,
    data: str | bytes | Mapping[str, Any] | None,
) -> dict[str, Any]:
    all_headers = {name.lower(): str(value) for name, value in (headers or {}).items()}
    if json is not None:
        # The host does not parse the body, so only `plain` can refuse keys that are equal in JSON.
        data = encode(plain(json))
        all_headers.setdefault("content-type", "application/json")
    elif isinstance(data, Mapping):
        from urllib.parse import urlencode

        data = urlencode(data, doseq=True)
        all_headers.setdefault("content-type", "application/x-www-form-urlencoded")
    request: dict[str, Any] = {"url": url, "method": method.upper(), "headers": list(all_headers.items())}
    if data is not None:
        request["body"] = b2a_base64(data.encode() if isinstance(data, str) else data, newline=False).decode()
    return {"type": "fetch", "request": request}
