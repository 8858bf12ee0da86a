from __future__ import annotations

import json as jsonlib
from collections.abc import Mapping
from typing import Any

from skillhost._worker.values import encode


class Response:
    """What `ctx.fetch` gives. Header names are in lower case."""

    def __init__(self, fetched: Mapping[str, Any]) -> None:
        from base64 import b64decode

        self.url: str = fetched["url"]
        self.status: int = fetched["status"]
        self.ok: bool = 200 <= self.status < 300
        self.headers: dict[str, str] = {name.lower(): value for name, value in fetched["headers"]}
        self.content: bytes = b64decode(fetched["body"])

    @property
    def text(self) -> str:
        from email.message import Message

        header = Message()
        header["content-type"] = self.headers.get("content-type", "")
        try:
            return self.content.decode(header.get_content_charset("utf-8"), "replace")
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
    from base64 import b64encode
    from urllib.parse import urlencode

    named = {name.lower(): str(value) for name, value in (headers or {}).items()}
    if json is not None:
        data = encode(json)
        named.setdefault("content-type", "application/json")
    elif isinstance(data, Mapping):
        data = urlencode(data, doseq=True)
        named.setdefault("content-type", "application/x-www-form-urlencoded")
    request: dict[str, Any] = {"url": url, "method": method.upper(), "headers": list(named.items())}
    if data is not None:
        request["body"] = b64encode(data.encode() if isinstance(data, str) else data).decode()
    return {"type": "fetch", "request": request}
