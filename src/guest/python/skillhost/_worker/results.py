"""The fields of an answer that say how a job ended."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Iterator
from typing import Any, Callable

from skillhost._worker.values import encode, plain

SUMMARY_WAIT_S = 1


def result_fields(output: Any, summarize: Callable[[Any], Any] | None, limit_bytes: int) -> bytes:
    if summarize and isinstance(output, Iterator):
        output = list(output)
    data = encode(output)
    if len(data) > limit_bytes:
        return thrown_fields({"message": "", "cause": "result-size"})
    if not summarize:
        return b'"data":' + data
    summary = _summary(summarize, output)
    return b'"data":%b,"summary":%b' % (data, summary if len(summary) <= limit_bytes else b"null")


def thrown_fields(thrown: dict[str, Any]) -> bytes:
    return b'"thrown":' + encode(thrown)


def _summary(summarize: Callable[[Any], Any], output: Any) -> bytes:
    """A summary is a nicety: without one, the result still stands."""
    try:
        try:
            return encode(_awaited(summarize(output)))
        except (TypeError, AttributeError):
            if isinstance(output, dict):
                raise
            # It may have been written for the result's JSON form, not for a model or dataclass.
            return encode(_awaited(summarize(plain(output))))
    except (Exception, SystemExit) as error:
        print(f"summarize failed: {error!r}", file=sys.stderr)
        return b"null"


def _awaited(value: Any) -> Any:
    if not isinstance(value, Awaitable):
        return value
    import asyncio

    return asyncio.run(asyncio.wait_for(value, SUMMARY_WAIT_S))
