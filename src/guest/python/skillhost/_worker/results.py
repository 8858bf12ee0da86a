"""Converts values that are not JSON already. Imported on first use; it imports none of their libraries."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from datetime import timedelta
from typing import Any

# The host's limit for an integer.
MAX_INTEGER_DIGITS = 1000
# Classes, with their subclasses, whose text is their whole meaning.
TEXT_CLASSES = {
    *("UUID", "Fraction", "UserString", "ZoneInfo", "timezone", "_IPAddressBase"),
    *("Period", "Interval", "ExtensionDtype", "dtype"),  # pandas and numpy
    *(
        "Url",
        "MultiHostUrl",
        "_BaseUrl",
        "_BaseMultiHostUrl",
        "NameEmail",
        "SecretStr",
        "SecretBytes",
    ),  # pydantic
}


class Unsendable(TypeError):
    """Each enclosing container adds its key to `path`."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path = ""

    def __str__(self) -> str:
        return f"{self.path.removeprefix('.') or 'The value'}: {self.problem}"


def to_plain(value: Any, in_pydantic_1: bool = False) -> Any:
    """NaN and the infinities become None, as in JavaScript."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return _object(value.items(), in_pydantic_1)
    if type(value) in (list, tuple):
        return [_member(index, item, in_pydantic_1) for index, item in enumerate(value)]
    if isinstance(value, type):
        raise Unsendable(f"the class {value.__name__} cannot be sent as JSON.")
    if hasattr(value, "_value_"):
        return to_plain(value.value, in_pydantic_1)
    if isinstance(value, (str, int)):
        return value
    # pydantic 1 describes a timedelta as a number of seconds.
    if in_pydantic_1 and isinstance(value, timedelta):
        return value.total_seconds()
    if hasattr(value, "__config__") and hasattr(value, "__fields__"):
        fields = value.dict(by_alias=True)
        return to_plain(fields.get("__root__", fields), True)
    return to_plain(_simplify(value), in_pydantic_1)


def _object(items: Iterable[tuple[Any, Any]], in_pydantic_1: bool) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, item in items:
        name = key if type(key) is str else _key(key)
        if name in members:
            raise Unsendable(f"two keys of a dict are both {name!r} in JSON.")
        members[name] = _member(name, item, in_pydantic_1)
    return members


def _member(key: str | int, value: Any, in_pydantic_1: bool) -> Any:
    try:
        return to_plain(value, in_pydantic_1)
    except Unsendable as error:
        error.path = (f"[{key}]" if isinstance(key, int) else f".{key}") + error.path
        raise


def _key(key: Any) -> str:
    converted = to_plain(key)
    if isinstance(converted, (list, dict)):
        raise Unsendable(f"a key of type {type(key).__name__} cannot be sent as JSON.")
    return converted if isinstance(converted, str) else json.dumps(converted)


def _simplify(value: Any) -> Any:
    """Converts one level towards JSON."""
    classes = {base.__name__ for base in type(value).__mro__}
    libraries = {base.__module__.partition(".")[0] for base in type(value).__mro__}
    if classes & {"NAType", "NaTType", "MaskedConstant"}:
        return None
    if classes & TEXT_CLASSES:
        return str(value)
    if "Decimal" in classes:
        return _decimal(value)
    if "pandas" in libraries and classes & {"DataFrame", "Series"}:
        return _records(value) if "DataFrame" in classes else _series(value)
    if "pandas" in libraries and classes & {"Index", "ExtensionArray"}:
        return list(value)
    if "numpy" in libraries and classes & {"ndarray", "generic"}:
        return _numpy(value)
    if hasattr(value, "__pydantic_serializer__") or "BaseModel" in classes and "pydantic" in libraries:
        return _pydantic(value)
    if hasattr(value, "__dataclass_fields__"):
        from dataclasses import fields

        return {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "_asdict"):
        return value._asdict()
    if classes & {"SimpleNamespace", "Namespace"}:
        return vars(value)
    if isinstance(value, timedelta):
        microseconds = timedelta.__floordiv__(value, timedelta(microseconds=1))
        return _duration(microseconds * 1000 + getattr(value, "nanoseconds", 0))
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, (bytes, bytearray, memoryview)):
        return _text(bytes(value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    # An open file is an iterator, but its result would depend on how much of it has been read.
    if isinstance(value, (Sequence, Set, ValuesView, Iterator)) and "_IOBase" not in classes:
        # A database row is a sequence that also has its columns' names.
        return _labelled(value.keys(), value) if hasattr(value, "keys") else list(value)
    raise Unsendable(f"a value of type {type(value).__name__} cannot be sent as JSON.")


def _labelled(labels: Iterable[Any], values: Iterable[Any]) -> dict[Any, Any]:
    members: dict[Any, Any] = {}
    for label, value in zip(labels, values):
        if label in members:
            raise Unsendable(f"a row has two columns named {label!r}.")
        members[label] = value
    return members


def _decimal(value: Any) -> int | float | str | None:
    """A number if a JSON parser would read back every digit, and otherwise text."""
    if not value.is_finite():
        return None
    if value.adjusted() < MAX_INTEGER_DIGITS and value == value.to_integral_value():
        return int(value)
    return float(value) if type(value)(repr(float(value))) == value else str(value)


def _duration(nanoseconds: int) -> str:
    """ISO 8601, such as P1DT2H0.5S."""
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    time = (f"{hours}H" if hours else "") + (f"{minutes}M" if minutes else "")
    if seconds or fraction or not nanoseconds:
        time += f"{seconds}.{fraction:09}".rstrip("0").rstrip(".") + "S"
    return ("-P" if nanoseconds < 0 else "P") + (f"{days}D" if days else "") + (time and f"T{time}")


def _text(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise Unsendable(
            "bytes that are not UTF-8 cannot be sent as JSON: use base64, or ctx.keep."
        ) from None


def _pydantic(value: Any) -> Any:
    def dump(mode: str) -> Any:
        if hasattr(value, "model_dump"):
            return value.model_dump(mode=mode, by_alias=True)
        return value.__pydantic_serializer__.to_python(value, mode=mode, by_alias=True)

    try:
        return dump("json")
    except ValueError:  # A field holds something that pydantic does not know, such as a numpy value.
        return dump("python")


def _numpy(value: Any) -> Any:
    kind = value.dtype.kind
    # `tolist` would turn times into integers, drop the names of fields, and leave a long double as it is.
    if kind not in "mM" and not value.dtype.names and value.dtype.char not in "gG":
        return value.tolist()
    if value.ndim > 0:
        return list(value)
    value = value[()]
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    if str(value) == "NaT":
        return None
    if kind == "M":
        return _datetime64(value)
    if kind == "m":
        return _timedelta64(value)
    from decimal import Decimal

    return complex(value) if kind == "c" else Decimal(str(value))


def _datetime64(value: Any) -> str:
    text = str(value.astype("datetime64[s]") if value.dtype.name.endswith(("[h]", "[m]")) else value)
    return text.rstrip("0").rstrip(".") if "." in text else text


def _timedelta64(value: Any) -> Any:
    unit = value.dtype.name.removeprefix("timedelta64").strip("[]")
    item = value.item()
    if isinstance(item, timedelta):
        return item
    if unit in ("Y", "M"):
        return f"{'-' if item < 0 else ''}P{abs(item)}{unit}"
    if unit == "ns":
        return _duration(item)
    raise Unsendable(f"a value of type {value.dtype.name} cannot be sent as JSON.")


def _has_labels(index: Any) -> bool:
    """False for the row numbers that pandas adds by default."""
    return not (
        type(index).__name__ == "RangeIndex" and (index.start, index.step, index.name) == (0, 1, None)
    )


def _series(series: Any) -> Any:
    if not _has_labels(series.index):
        return list(series)
    if series.index.nlevels == 1 and series.index.is_unique:
        return dict(series.items())
    return _records(series.to_frame("value" if series.name in (None, *series.index.names) else series.name))


def _records(frame: Any) -> list[dict[Any, Any]]:
    if _has_labels(frame.index):
        if set(frame.index.names) & set(frame.columns):
            frame = frame.rename_axis([f"{name}_index" for name in frame.index.names])
        frame = frame.reset_index()
    names = [
        ".".join(_key(level) for level in name if level != "") if isinstance(name, tuple) else name
        for name in frame.columns
    ]
    return [_labelled(names, row) for row in frame.itertuples(index=False, name=None)]
