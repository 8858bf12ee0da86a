"""Describes a module's functions with JSON Schema, for `import functions` and `lint`."""

from __future__ import annotations

import ast
import collections.abc as abc
import dataclasses
import inspect
import os
import sys
import textwrap
import typing
from enum import Enum
from importlib import import_module
from typing import Any, Callable, get_args, get_origin

from skillhost._worker.docstrings import split_docstring
from skillhost._worker.hints import TypedArguments, fields_of, is_union, resolve
from skillhost._worker.results import to_plain
from skillhost._worker.skill_code import PACKAGE

Schema = dict[str, Any]

# Where the tool decorators of LangChain and FastMCP keep the function.
WRAPPED_ATTRIBUTES = ("func", "coroutine", "fn")
JSON_TYPES = (str, int, float, bool, list)
# By the name of a class or of a base. The first match counts: a bool is an int, and a datetime a date.
SCALARS: dict[str, Schema] = {
    "NoneType": {"type": "null"},
    "bool": {"type": "boolean"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "datetime": {"type": "string", "format": "date-time"},
    "date": {"type": "string", "format": "date"},
    "time": {"type": "string", "examples": ["14:30:00"]},
    "timedelta": {"type": ["number", "string"], "examples": [90, "PT1M30S"]},
    "UUID": {"type": "string", "format": "uuid"},
    **{name: {"type": ["number", "string"]} for name in ("Decimal", "Fraction")},
    **{name: {"type": "string"} for name in ("str", "bytes", "PurePath", "ZoneInfo", "_IPAddressBase")},
    **{name: {"type": ["array", "object"]} for name in ("DataFrame", "Series")},
    "ndarray": {"type": "array"},
    "generic": {},
}
# The attributes of pydantic's `Field` and of the annotated-types classes.
CONSTRAINTS = {
    "description": "description",
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "lt": "exclusiveMaximum",
    "le": "maximum",
    "multiple_of": "multipleOf",
    "min_length": "minLength",
    "max_length": "maxLength",
    "min_items": "minItems",
    "max_items": "maxItems",
    "pattern": "pattern",
    "regex": "pattern",
}


class Unsupported(TypeError):
    pass


def describe(file: str, handler_only: bool) -> list[dict[str, Any]]:
    """`file` is relative to the skill's folder. It is imported as its handler would import it."""
    if handler_only:
        return [{"path": ["run"], **_signature(import_module(f"{PACKAGE}.{_module_name(file)}").run)}]
    root = sys.modules[PACKAGE].__path__[0]
    folder = top = os.path.dirname(file)
    while top and os.path.isfile(os.path.join(root, top, "__init__.py")):
        top = os.path.dirname(top)
    # A package keeps its own name, or its absolute imports would load its modules a second time.
    name = _module_name(file if top == folder else os.path.relpath(file, top))
    folders = list(dict.fromkeys([top, folder]))
    sys.path += [os.path.join(root, each) for each in folders]
    module = import_module(name)
    listed = getattr(module, "__all__", None)
    signatures = []
    for key in listed or [key for key in vars(module) if not key.startswith("_")]:
        value: Any = getattr(module, key, None)
        wrapped = [] if _is_function(value) else [each for each in WRAPPED_ATTRIBUTES if _holds(value, each)]
        function = getattr(value, wrapped[0]) if wrapped else value
        if _is_function(function) and (listed or function.__module__ == module.__name__):
            place = {"module": {"name": name, "folders": folders}, "path": [key, *wrapped[:1]]}
            signatures.append({"name": key, **place, **_signature(function)})
    return signatures


def _module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _is_function(value: Any) -> bool:
    return inspect.isroutine(value) and inspect.isfunction(inspect.unwrap(value))


def _holds(value: Any, attribute: str) -> bool:
    return "Tool" in type(value).__name__ and _is_function(getattr(value, attribute, None))


def _signature(function: Callable[..., Any]) -> dict[str, Any]:
    description, documented = split_docstring(inspect.getdoc(function) or "")
    try:
        if inspect.isasyncgenfunction(function):
            raise Unsupported("it is an asynchronous generator")
        schema = _input_schema(function, documented)
    except Unsupported as error:
        return {"problem": f"It cannot be a handler: {error}."}
    return {"description": description, "input_schema": schema, "output_schema": _output_schema(function)}


def _input_schema(function: Callable[..., Any], documented: dict[str, str]) -> Schema:
    parameters = inspect.signature(function).parameters
    if "ctx" in parameters and parameters["ctx"].annotation in (
        *JSON_TYPES,
        *(t.__name__ for t in JSON_TYPES),
    ):
        raise Unsupported("its parameter ctx would get the call's context, so it needs another name")
    writer = SchemaWriter(is_output=False)
    literal = _literal_defaults(function)
    properties, required = {}, []
    for name, hint in TypedArguments(function).hints.items():
        parameter = parameters[name]
        field = next((each for each in (parameter.default, *get_args(hint)) if _is_field(each)), None)
        default = parameter.default
        if field is not None and (default is field or default is parameter.empty):
            is_unset = repr(field.default) in ("PydanticUndefined", "Ellipsis")
            default = None if field.default_factory else parameter.empty if is_unset else field.default
        try:
            if parameter.kind is parameter.POSITIONAL_ONLY:
                raise Unsupported("is positional-only")
            schema = _constrained(writer.write(hint), [field])
        except Unsupported as error:
            if default is parameter.empty:
                raise Unsupported(f"its parameter {name} {error}") from None
            continue
        if documented.get(name):
            schema["description"] = documented[name]
        if default is parameter.empty:
            required.append(name)
        elif isinstance(default, Enum) or (name in literal and isinstance(default, (str, int, float, list))):
            schema["default"] = to_plain(default)
        properties[name] = schema
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return writer.root({**_object(properties, required), "additionalProperties": takes_any})


def _output_schema(function: Callable[..., Any]) -> Schema | None:
    hint = inspect.signature(function).return_annotation
    if hint is inspect.Signature.empty:
        return None
    writer = SchemaWriter(is_output=True)
    try:
        schema = writer.write(resolve(hint, getattr(inspect.unwrap(function), "__globals__", {})))
    except Unsupported:
        return None
    return writer.root(schema) if schema and schema != SCALARS["NoneType"] else None


def _literal_defaults(function: Callable[..., Any]) -> set[str]:
    """A computed default may be today's date or an API key, so it stays out of the manifest."""
    try:
        arguments = typing.cast(Any, ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]).args
    except (OSError, TypeError, SyntaxError, AttributeError):
        return set()
    pairs = [
        *zip(reversed(arguments.args), reversed(arguments.defaults)),
        *zip(arguments.kwonlyargs, arguments.kw_defaults),
    ]
    return {
        argument.arg
        for argument, node in pairs
        if node and all(getattr(part, "id", "Field") in ("Field", "pydantic") for part in ast.walk(node))
    }


def _is_field(value: Any) -> bool:
    return type(value).__name__ == "FieldInfo"


def _object(properties: dict[str, Schema], required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, **({"required": required} if required else {})}


def _constrained(schema: Schema, annotations: abc.Iterable[Any]) -> Schema:
    is_array = any(option.get("type") == "array" for option in schema.get("anyOf", [schema]))
    for annotation in annotations:
        if isinstance(annotation, str):
            schema["description"] = annotation
        for source in (annotation, *getattr(annotation, "metadata", ())):
            for attribute, keyword in CONSTRAINTS.items():
                if isinstance(value := getattr(source, attribute, None), (str, int, float)):
                    schema[keyword.replace("Length", "Items") if is_array else keyword] = value
    return schema


class SchemaWriter:
    """Writes the schema of the JSON that the worker converts to a hint's type, or converts that type to."""

    def __init__(self, is_output: bool) -> None:
        self._is_output = is_output
        self._definitions: dict[str, Schema] = {}
        self._open: dict[type, bool] = {}  # Whether each class that is being written refers to itself.

    def root(self, schema: Schema) -> Schema:
        return {**schema, "$defs": self._definitions} if self._definitions else schema

    def write(self, hint: Any) -> Schema:
        origin, args = get_origin(hint), get_args(hint)
        if hint is Any or hint is object or isinstance(hint, typing.TypeVar):
            return {}
        if is_union(hint):
            return {"anyOf": [self.write(option) for option in args]}
        if origin is typing.Literal:
            return self._enum(args)
        if origin is typing.Annotated or getattr(origin, "_name", None) in ("Required", "NotRequired"):
            return _constrained(self.write(args[0]), args[1:])
        if wrapped := getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None):
            return self._named(hint, lambda: self.write(wrapped))
        target = origin or (type(None) if hint is None else hint)
        if isinstance(target, type):
            return self._class(target, args)
        raise Unsupported(f"has the type {hint}, which JSON cannot carry")

    def _class(self, target: type, args: tuple[Any, ...]) -> Schema:
        if issubclass(target, Enum):
            return self._enum(list(target))
        if hasattr(target, "__get_validators__") and not hasattr(target, "__get_pydantic_core_schema__"):
            return self._pydantic(lambda template: _pydantic_1_schema(target, template), "definitions")
        if target.__module__.startswith("pydantic") or any(
            hasattr(target, mark) for mark in ("__pydantic_core_schema__", "__get_pydantic_core_schema__")
        ):
            mode = "serialization" if self._is_output else "validation"
            adapter = import_module("pydantic").TypeAdapter
            return self._pydantic(
                lambda each: adapter(target).json_schema(mode=mode, ref_template=each), "$defs"
            )
        if (fields := fields_of(target)) is not None:
            return self._named(target, lambda: self._structure(target, fields))
        names = {base.__name__ for base in target.__mro__}
        if name := next((name for name in SCALARS if name in names), None):
            # A handler may return a datetime with no zone, or the like.
            return {
                key: value for key, value in SCALARS[name].items() if key == "type" or not self._is_output
            }
        if issubclass(target, abc.Mapping):
            return {
                "type": "object",
                "additionalProperties": (len(args) == 2 and self.write(args[1])) or True,
            }
        if target is tuple and args and Ellipsis not in args:
            items = [self.write(item) for item in args]
            return {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}
        if issubclass(target, abc.Iterable) and target.__module__.startswith(("builtins", "collections")):
            return {"type": "array", "items": self.write(args[0] if args else Any)}
        raise Unsupported(f"has the type {target.__name__}, which JSON cannot carry")

    def _enum(self, options: abc.Sequence[Any]) -> Schema:
        values = [to_plain(option) for option in options]
        types = {SCALARS.get(type(value).__name__, {}).get("type") for value in values}
        return {**({"type": types.pop()} if len(types) == 1 and None not in types else {}), "enum": values}

    def _named(self, target: Any, write: Callable[[], Schema]) -> Schema:
        """Only a type that refers to itself goes into `$defs`."""
        reference = {"$ref": f"#/$defs/{target.__name__}"}
        if target in self._open:
            self._open[target] = True
            return reference
        self._open[target] = False
        try:
            schema = write()
        finally:
            is_recursive = self._open.pop(target)
        if is_recursive:
            self._definitions[target.__name__] = schema
        return reference if is_recursive else schema

    def _structure(self, target: Any, hints: dict[str, Any]) -> Schema:
        """A dataclass, a named tuple or a TypedDict."""
        if dataclasses.is_dataclass(target):
            fields = [field for field in dataclasses.fields(target) if field.init or self._is_output]
            hints = {field.name: hints[field.name] for field in fields}
            optional = {
                field.name
                for field in fields
                if not field.default is field.default_factory is dataclasses.MISSING
            }
        else:
            optional = set(getattr(target, "_field_defaults", ()))
        if self._is_output:
            optional = set()
        # With postponed annotations, a TypedDict does not see these two markers itself.
        for name, hint in hints.items():
            marker = getattr(get_origin(hint), "_name", None)
            if marker == "NotRequired" or (
                marker != "Required" and name in getattr(target, "__optional_keys__", ())
            ):
                optional.add(name)
        properties = {name: self.write(hint) for name, hint in hints.items()}
        return _object(properties, [name for name in hints if name not in optional])

    def _pydantic(self, generate: Callable[[str], Schema], key: str) -> Schema:
        # A prefix separates classes that have the same name.
        for prefix in ("", f"m{len(self._definitions)}_"):
            try:
                schema = generate(f"#/$defs/{prefix}{{model}}")
            except Exception as error:
                raise Unsupported(f"has no JSON Schema ({str(error).splitlines()[0]})") from None
            definitions = {prefix + name: each for name, each in schema.pop(key, {}).items()}
            if all(self._definitions.get(name, each) == each for name, each in definitions.items()):
                break
        self._definitions.update(definitions)
        return schema


def _pydantic_1_schema(target: type, template: str) -> Schema:
    v1 = import_module("pydantic.v1" if "pydantic.v1" in sys.modules else "pydantic")

    # pydantic 1 leaves out that a field may be None.
    def with_nulls(schema: Schema, model: Any) -> None:
        for field in model.__fields__.values():
            if field.allow_none and field.alias in schema.get("properties", {}):
                own = schema["properties"][field.alias]
                notes = {key: own.pop(key) for key in ("title", "description", "default") if key in own}
                schema["properties"][field.alias] = {**notes, "anyOf": [own, {"type": "null"}]}

    schema: Schema = v1.schema_of(target, title="_Root", ref_template=template)
    del schema["title"]
    names = (
        v1.schema.get_model_name_map(v1.schema.get_flat_models_from_model(target))
        if hasattr(target, "__fields__")
        else {}
    )
    for model, name in names.items():
        if hasattr(model, "__fields__"):
            with_nulls(schema["definitions"][name], model)
    return schema
