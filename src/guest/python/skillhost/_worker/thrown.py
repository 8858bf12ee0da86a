"""Collects the raw facts about an exception, which the host interprets. Imported on first use."""

from __future__ import annotations

import errno
import os
from traceback import format_exception
from typing import Any

from skillhost.errors import HostError, SkillError

MAX_CAUSES = 8
SOCKET_FILES = ("socket.py", "ssl.py", "selector_events.py")


def describe_thrown(error: BaseException, code_dir: str) -> dict[str, Any]:
    stack = "".join(format_exception(type(error), error, error.__traceback__))
    if isinstance(error, SkillError):
        return {
            "message": str(error),
            "stack": stack,
            "code": getattr(error, "code", None),
            "retryable": bool(getattr(error, "retryable", False)),
            "request": error.request_number if isinstance(error, HostError) else None,
        }
    message = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    return {"message": message, "stack": stack, **_root_cause(error, code_dir, 0)}


def _root_cause(error: BaseException, code_dir: str, depth: int) -> dict[str, Any]:
    if isinstance(error, HostError):
        return {"request": error.request_number}
    if isinstance(error, ModuleNotFoundError) and error.name and not error.name.startswith("_skill."):
        return {"missingModule": error.name}
    if isinstance(error, MemoryError):
        return {"cause": "memory"}
    raised_in = _raised_in(error)
    if isinstance(error, KeyError) and raised_in == type(os.environ).__getitem__.__code__.co_filename:
        return {"missingVariable": str(error.args[0])}
    on_socket = os.path.basename(raised_in) in SOCKET_FILES
    if type(error).__name__ == "gaierror":
        return {"cause": "lookup"}
    if isinstance(error, ConnectionError) and not error.errno:
        return {"errno": "ECONNRESET"}
    if isinstance(error, OSError) and (error.errno or on_socket):
        path = _path_of(error)
        name = errno.errorcode.get(error.errno or errno.ETIMEDOUT)
        return {"errno": name, "path": path, "cause": "socket" if on_socket else None}
    # A library wraps the original error, but a skill that raises a new error has handled the original.
    inner = error.__cause__ or (None if raised_in.startswith(code_dir) else error.__context__)
    return _root_cause(inner, code_dir, depth + 1) if inner and depth < MAX_CAUSES else {}


def _path_of(error: OSError) -> str | None:
    """If there are two paths, the target. Absolute, so that the host can tell which folder it is in."""
    path = error.filename2 or error.filename
    if not isinstance(path, (str, os.PathLike)):
        return None
    try:
        return os.path.abspath(path)
    except OSError:  # The working directory was deleted.
        return None


def _raised_in(error: BaseException) -> str:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace.tb_frame.f_code.co_filename if trace else ""
