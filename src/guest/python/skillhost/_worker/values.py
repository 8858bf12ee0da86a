"""Encodes Python values as JSON."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any


def encode(value: Any) -> bytes:
    try:
        text = _encoder.encode(value)
    except (ValueError, TypeError):  # NaN, a generator, or a key such as a date
        text = _encoder.encode(plain(value))
    # A lone surrogate has no UTF-8 form; its backslash form is the JSON escape for it.
    return text.encode("utf-8", "backslashreplace")


def plain(value: Any) -> Any:
    """Converts to dicts, lists and scalars. NaN and the infinities become None, as in JavaScript."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, Iterator)):
        return [plain(item) for item in value]
    return plain(_simplify(value))


def _simplify(value: Any) -> Any:
    """Converts one level towards JSON. It uses duck typing, so that no library has to be imported."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "__fields__"):
        return value.dict()
    if hasattr(value, "__dataclass_fields__"):
        from dataclasses import fields

        return {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "_value_"):
        return value.value
    if isinstance(value, (bytes, bytearray)):
        return _text(value)
    if isinstance(value, Mapping):
        return dict(value)
    # Iterators are excluded: `encode` may need a second attempt, and would find them exhausted.
    if isinstance(value, Collection) and not hasattr(value, "shape"):
        return list(value)
    if isinstance(value, os.PathLike) or type(value).__name__ == "UUID":
        return str(value)
    if type(value).__name__ == "Decimal":
        return int(value) if value.is_finite() and value == int(value) else float(value)
    raise TypeError(f"A value of type {type(value).__name__} cannot be sent as JSON.")


def _text(content: bytes | bytearray) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise TypeError("Bytes that are not UTF-8 cannot be sent as JSON: use base64, or ctx.keep.") from None


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_simplify)
