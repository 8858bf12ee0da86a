"""How any Python process in a workspace calls skills and fetches URLs. `supervisor.py` has the protocol."""

from __future__ import annotations

import json as jsonlib
import os
from collections.abc import Callable, Mapping
from typing import Any

from skillhost._worker.values import encode
from skillhost.context import Response, fetch_request
from skillhost.errors import SkillError

CONNECT_VARIABLE = "SKILLHOST_CONNECT"


class Skills:
    """`skills.NAME(**arguments)` or `skills["NAME@1"](arguments)` returns data, or raises `SkillError`."""

    def __getitem__(self, ref: str) -> Callable[..., Any]:
        def call(input: Mapping[str, Any] | None = None, /, **arguments: Any) -> Any:
            return request({"type": "invoke", "ref": ref, "input": {**(input or {}), **arguments}})

        return call

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]


skills = Skills()


def fetch(
    url: str,
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    json: Any = None,
    data: str | bytes | Mapping[str, Any] | None = None,
) -> Response:
    """Sends an HTTP request to a host that the policy grants to workspaces."""
    return Response(request(fetch_request(url, method, headers, json, data)))


def request(body: dict[str, Any]) -> Any:
    """Each request has its own connection, so threads and forked processes share nothing."""
    connect = os.environ.get(CONNECT_VARIABLE)
    if not connect:
        raise SkillError("This works only in a workspace. A handler uses ctx.invoke and ctx.fetch.")
    line = b"request 0 %b\n" % encode(body)
    name = f"{connect}-{os.urandom(8).hex()}"
    os.mkfifo(f"{name}.requests")
    os.mkfifo(f"{name}.replies")
    with open(f"{name}.requests", "wb", opener=_open_fifo) as requests:
        with open(f"{name}.replies", "rb", opener=_open_fifo) as replies:
            with open(connect, "w") as listener:
                listener.write(f"{name}\n")
            requests.write(line)
            requests.flush()
            reply = jsonlib.loads(replies.readline().split(b" ", 2)[2])
    if "error" in reply:
        raise SkillError(**reply["error"])
    return reply["value"]


def _open_fifo(path: str, _flags: int) -> int:
    """With both directions, opening does not wait for the other end."""
    return os.open(path, os.O_RDWR)
