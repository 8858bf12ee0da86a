"""Converts a handler's JSON arguments to the types that its hints name. Imported only if a hint needs it."""

from __future__ import annotations

import collections.abc as abc
import re
import sys
import typing
from collections import defaultdict
from importlib import import_module
from typing import Any, Callable, get_args, get_origin

from skillhost._worker.values import encode
from skillhost.errors import SkillError

JSON_TYPES = (str, int, bool, dict, list, type(None))
# Classes, with their subclasses, that are built by calling them with the JSON value.
FROM_VALUE = {
    *("Enum", "UUID", "PurePath", "ZoneInfo", "_IPAddressBase", "complex"),
    # `Timestamp.fromisoformat` would drop the time zone.
    *("DataFrame", "Series", "Timestamp", "Period"),
}
# Built from a number's digits, so that 0.1 does not become 0.1000000000000000055….
FROM_DIGITS = {"Decimal", "Fraction"}
QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")
# A year and a month have the lengths that pydantic writes.
SECONDS_PER_UNIT = (365 * 86400, 30 * 86400, 7 * 86400, 86400, 3600, 60, 1)


class TypedArguments:
    """The type hints and pydantic `Field` defaults of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        from inspect import signature, unwrap

        namespace = getattr(unwrap(function), "__globals__", {})
        self._parameters = {
            name: parameter
            for name, parameter in signature(function).parameters.items()
            if name != "ctx" and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        self.hints = {
            name: Any if parameter.annotation is parameter.empty else resolve(parameter.annotation, namespace)
            for name, parameter in self._parameters.items()
        }

    def convert(self, arguments: dict[str, Any]) -> None:
        """Changes `arguments` in place."""
        for name, hint in self.hints.items():
            parameter = self._parameters[name]
            if name in arguments:
                try:
                    arguments[name] = _member(name, hint, arguments[name])
                except Mismatch as error:
                    raise SkillError(f"{error.path[1:]}: {error}", "INVALID_PARAMS") from None
                continue
            fields = [
                part for part in (parameter.default, *get_args(hint)) if type(part).__name__ == "FieldInfo"
            ]
            if fields and fields[0].default_factory:
                arguments[name] = fields[0].default_factory()
            elif fields and repr(fields[0].default) not in ("PydanticUndefined", "Ellipsis"):
                from copy import deepcopy

                arguments[name] = deepcopy(fields[0].default)
            elif fields and fields[0] is parameter.default:
                raise SkillError(f"{name} is missing", "INVALID_PARAMS")


def resolve(hint: Any, namespace: dict[str, Any]) -> Any:
    """Evaluates the text in a hint. A type that is imported only for type checkers gives `Any`."""

    def holder() -> None: ...

    try:
        text = getattr(hint, "__forward_arg__", hint)
        holder.__annotations__ = {"hint": _evaluate(text, namespace) if isinstance(text, str) else hint}
        return typing.get_type_hints(holder, namespace, include_extras=True)["hint"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return Any


def _evaluate(text: str, namespace: dict[str, Any]) -> Any:
    import ast

    # Python 3.9 accepts `A | B` in a hint, but cannot evaluate it.
    class Unions(ast.NodeTransformer):
        def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
            if not isinstance(node.op, ast.BitOr):
                return node
            options = ast.Tuple([self.visit(node.left), self.visit(node.right)], ast.Load())
            return ast.Subscript(ast.Name("__union", ast.Load()), options, ast.Load())

    tree = ast.fix_missing_locations(Unions().visit(ast.parse(text, mode="eval")))
    return eval(compile(tree, "<type hint>", "eval"), namespace, {"__union": typing.Union})


class Mismatch(ValueError):
    """Each enclosing container adds its key to `path`."""

    path = ""


def _member(key: str | int, hint: Any, value: Any) -> Any:
    try:
        try:
            return _convert(hint, value)
        except Mismatch:
            raise
        except (ValueError, TypeError, ArithmeticError, LookupError) as error:
            raise _mismatch(hint, error) from None
    except Mismatch as error:
        error.path = (f"[{key}]" if isinstance(key, int) else f".{key}") + error.path
        raise


def _mismatch(hint: Any, error: Exception) -> Mismatch:
    reason = str(error)
    if type(error).__name__ == "ValidationError" and hasattr(error, "errors"):
        reason = "; ".join(
            " ".join([".".join(str(key) for key in issue["loc"] if key != "__root__"), issue["msg"]]).strip()
            for issue in error.errors()
        )
    return Mismatch(f"not a valid {getattr(hint, '__name__', 'value')} ({reason})")


def _convert(hint: Any, value: Any) -> Any:
    """JSON's own types are the schema's concern, so they pass unchecked."""
    if hint is int and _is_huge(value):
        from decimal import Decimal

        return int(Decimal(repr(value)))  # `int(1e23)` would be 99999999999999991611392.
    if hint is Any or hint in JSON_TYPES:
        return value
    if validate := _once(_pydantic_validator, hint):
        # Only in JSON mode does a strict model accept text for a date.
        return None if value is None and isinstance(hint, type) else validate(encode(value))
    if value is None:
        return None
    origin, args = get_origin(hint), get_args(hint)
    if is_union(hint):
        return _union([option for option in args if option is not type(None)], value)
    if origin is typing.Literal:
        return next((option for option in args if getattr(option, "value", option) == value), value)
    if origin is typing.Annotated or getattr(origin, "_name", None) in QUALIFIERS:
        return _convert(args[0], value)
    if type(hint).__name__ == "InitVar":
        return _convert(hint.type, value)
    if wrapped := getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None):  # NewType, `type`
        return _convert(_with_type_arguments(wrapped, hint), value)
    target = origin or hint
    if not isinstance(target, type):
        return value
    if hasattr(target, "__get_validators__"):
        v1 = import_module("pydantic.v1" if "pydantic.v1" in sys.modules else "pydantic")
        return v1.parse_obj_as(hint, value)
    if (fields := _once(fields_of, target)) is not None:
        hints = {name: _with_type_arguments(field, hint) for name, field in fields.items()}
        return _structure(target, hints, value)
    if _is_container(target) and isinstance(value, (list, dict)):
        return _container(target, args, value)
    return _scalar(target, args, value)


def _is_huge(value: Any) -> bool:
    """The host writes a whole number of this size with an exponent, which Python reads as a float."""
    return type(value) is float and abs(value) >= 1e21


_derived: dict[tuple[Any, int], tuple[Any, Any]] = {}


def _once(derive: Callable[[Any], Any], hint: Any) -> Any:
    """Caches by identity, since a hint need not be hashable. The entry keeps the hint alive."""
    if (key := (derive, id(hint))) not in _derived:
        _derived[key] = hint, derive(hint)
    return _derived[key][1]


def _pydantic_validator(hint: Any) -> Any:
    """pydantic 2 converts any hint that has one of its types or constraints in it."""

    def uses_pydantic(part: Any) -> bool:
        library = (part if isinstance(part, type) else type(part)).__module__.partition(".")[0]
        is_model = hasattr(part, "__pydantic_core_schema__") or hasattr(part, "__get_pydantic_core_schema__")
        is_its_type = library in ("pydantic", "pydantic_core") and not hasattr(part, "__get_validators__")
        return is_model or is_its_type or any(map(uses_pydantic, get_args(part)))

    adapter = getattr(sys.modules.get("pydantic"), "TypeAdapter", None)
    return adapter(hint).validate_json if adapter and uses_pydantic(hint) else None


def is_union(hint: Any) -> bool:
    return get_origin(hint) is typing.Union or type(hint).__name__ == "UnionType"


def _union(options: list[Any], value: Any) -> Any:
    if len(options) == 1:
        return _convert(options[0], value)
    if type(value) in options or Any in options:
        return value
    matches = []
    for option in options:
        try:
            if _fits(option, value):
                converted = _convert(option, value)
                matches.append((_closeness(option, value, converted), converted))
        except (ValueError, TypeError, ArithmeticError, LookupError):
            continue
    if not matches:
        raise Mismatch("matches none of the types in the handler's hint")
    return max(matches, key=lambda match: match[0])[1]


def _closeness(option: Any, value: Any, converted: Any) -> int:
    """Ranks the options of a union: by the keys that they know, or by keeping the value's text."""
    if type(value) is not dict:
        return int(hasattr(converted, "isoformat") and converted.isoformat() == value)
    model_fields = getattr(option, "__fields__", {}).values()  # pydantic 1
    return len({*_field_hints(option), *(field.alias for field in model_fields)} & value.keys())


def _fits(option: Any, value: Any) -> bool:
    """Rules out the options of a union that `_convert` would let a value pass through unchanged."""
    target = get_origin(option) or option
    if target is typing.Literal:
        return any(getattr(allowed, "value", allowed) == value for allowed in get_args(option))
    if target in JSON_TYPES or target is float:
        is_other_number = type(value) is int if target is float else target is int and _is_huge(value)
        return type(value) is target or is_other_number
    if _is_container(target):
        return type(value) is (dict if issubclass(target, abc.Mapping) else list)
    tags = {name: hint for name, hint in _field_hints(option).items() if get_origin(hint) is typing.Literal}
    return type(value) is not dict or all(
        _fits(hint, value[name]) for name, hint in tags.items() if name in value
    )


def _field_hints(hint: Any) -> dict[str, Any]:
    return (isinstance(hint, type) and _once(fields_of, hint)) or {}


def fields_of(target: type) -> dict[str, Any] | None:
    """The hints of a dataclass, a named tuple or a TypedDict."""
    if not any(hasattr(target, mark) for mark in ("__dataclass_fields__", "_fields", "__total__")):
        return None
    hints = {name: Any for name in getattr(target, "_fields", ())}
    for base in reversed(target.__mro__):
        namespace = vars(sys.modules.get(base.__module__, base))
        for name, hint in getattr(base, "__annotations__", {}).items():
            hints[name] = resolve(hint, dict(namespace))
    return hints


def _with_type_arguments(part: Any, hint: Any) -> Any:
    """In a part of the generic class or alias `Page[Order]`, replaces `T` with `Order`."""
    if not get_args(hint) or (isinstance(part, type) and not get_args(part)):
        return part
    if isinstance(part, typing.TypeVar):
        return dict(zip(getattr(get_origin(hint), "__parameters__", ()), get_args(hint))).get(part, Any)
    variables = getattr(part, "__parameters__", ())
    return part[tuple(_with_type_arguments(each, hint) for each in variables)] if variables else part


def _structure(target: type, hints: dict[str, Any], value: Any) -> Any:
    if isinstance(value, list) and issubclass(target, tuple):
        if len(value) > len(hints):
            raise ValueError(f"expected at most {len(hints)} items")
        value = dict(zip(hints, value))
    if not isinstance(value, dict):
        raise ValueError("expected an object")
    members = {name: _member(name, hints.get(name, Any), item) for name, item in value.items()}
    if hasattr(target, "__total__"):
        return members
    declared = getattr(target, "__dataclass_fields__", hints)
    return target(
        **{
            name: members[name]
            for name in declared
            if name in members and getattr(declared[name], "init", True)
        }
    )


def _is_container(target: Any) -> bool:
    return (
        isinstance(target, type)
        and target.__module__ in ("builtins", "collections", "collections.abc")
        and issubclass(target, abc.Iterable)
        and not issubclass(target, (str, bytes, bytearray))
    )


def _container(target: type, args: tuple[Any, ...], value: Any) -> Any:
    if isinstance(value, dict):
        if not issubclass(target, abc.Mapping):
            return value
        key_hint, item_hint = (*args, Any, Any)[:2]
        members = {_dict_key(key_hint, key): _member(key, item_hint, item) for key, item in value.items()}
        if len(members) < len(value):
            raise ValueError("two of its keys have the same value")
        if target is defaultdict:
            factory = get_origin(item_hint) or item_hint
            return defaultdict(factory if factory in (*JSON_TYPES, float, set) else None, members)
        return typing.cast(Any, target)(members) if target.__module__ == "collections" else members
    if issubclass(target, abc.Mapping):
        return value
    is_fixed = target is tuple and args and Ellipsis not in args
    if is_fixed and len(args) != len(value):
        raise ValueError(f"expected {len(args)} items")
    hints = args if is_fixed else (args[:1] or (Any,)) * len(value)
    items = [_member(index, hint, item) for index, (hint, item) in enumerate(zip(hints, value))]
    if target is abc.Iterator:
        return iter(items)
    if target.__module__ == "collections.abc":
        return set(items) if issubclass(target, abc.Set) else items
    return typing.cast(Any, target)(items)


def _dict_key(hint: Any, key: str) -> Any:
    """JSON's keys are always text."""
    if hint is bool:
        return {"true": True, "false": False}[key]
    is_number = isinstance(hint, type) and issubclass(hint, (int, float))
    return _member(key, hint, (int if issubclass(hint, int) else float)(key) if is_number else key)


def _scalar(target: Any, args: tuple[Any, ...], value: Any) -> Any:
    classes = {base.__name__ for base in target.__mro__}
    if target is float:
        return float(value) if type(value) is int else value
    if target in (bytes, bytearray) and isinstance(value, str):
        return target(value, "utf-8")
    if target is re.Pattern:
        return _pattern(value)
    if classes & {"ndarray", "generic"}:
        return _numpy(target, args, value)
    if classes & FROM_VALUE:
        return target(value)
    if classes & FROM_DIGITS:
        return target(str(value))
    if "timedelta" in classes:
        return target(seconds=value) if isinstance(value, (int, float)) else _duration(target, value)
    if hasattr(target, "fromisoformat"):
        return target.fromisoformat(_portable_time(value))
    return value


def _pattern(source: str) -> re.Pattern[str]:
    try:
        return re.compile(source)
    except re.error as error:
        raise ValueError(error) from None


def _numpy(target: Any, args: tuple[Any, ...], value: Any) -> Any:
    numpy = sys.modules["numpy"]
    is_array = issubclass(target, numpy.ndarray)
    # `NDArray[float32]` is `ndarray[Any, dtype[float32]]`.
    item_type = next(iter(get_args(args[-1]) if args else ()), None) if is_array else target
    array = numpy.array(value, item_type if item_type in numpy.sctypeDict.values() else None)
    # numpy drops a fraction, and version 1 wraps around on overflow.
    if array.dtype.kind in "iu" and array.tolist() != value:
        raise ValueError(f"it does not fit in {array.dtype}")
    return array if is_array else array[()]


def _portable_time(text: str) -> str:
    """Before Python 3.11, `fromisoformat` reads only what `isoformat` writes."""
    text = re.sub(r"\.(\d+)", lambda match: f".{match[1]:0<6.6}", str(text).upper().replace("Z", "+00:00"))
    return re.sub(r"(:[\d.]+[-+]\d\d)(\d\d)?$", lambda match: f"{match[1]}:{match[2] or '00'}", text)


def _duration(target: Any, text: str) -> Any:
    date, time = ("".join(rf"(?:([\d.]+){unit})?" for unit in units) for units in ("YMWD", "HMS"))
    match = re.fullmatch(rf"([-+]?)P(?=.){date}(?:T{time})?", str(text).replace(",", "."))
    if not match:
        raise ValueError("expected a number of seconds, or a duration such as PT1H30M")
    sign, *amounts = match.groups("0")
    parts = (target(seconds=float(amount) * seconds) for amount, seconds in zip(amounts, SECONDS_PER_UNIT))
    total = sum(parts, target(0))
    return -total if sign == "-" else total
