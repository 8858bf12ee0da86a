"""Encodes Python values as JSON."""

from __future__ import annotations

import json
import marshal
from typing import Any

_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def encode(value: Any) -> bytes:
    try:
        text = _encoder.encode(value)
        if "[" in text:
            # A named tuple was just written without its names. `marshal` rejects such subclasses, at C speed.
            marshal.dumps(value, 2)
    except (ValueError, TypeError):
        text = _encoder.encode(plain(value))
    # A lone surrogate has no UTF-8 form; its backslash form is a JSON escape, which the host replaces.
    return text.encode("utf-8", "backslashreplace")


def plain(value: Any) -> Any:
    """Converts to dicts, lists and scalars, or raises a `TypeError` that names the field and its type."""
    from skillhost._worker.results import to_plain

    return to_plain(value)
