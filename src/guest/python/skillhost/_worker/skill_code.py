"""Imports a skill's code, and encodes what it returns for the `done` frame."""

from __future__ import annotations

import os
import sys
from collections.abc import Awaitable, Iterator
from importlib import import_module
from types import ModuleType
from typing import Any, Callable

from skillhost._worker.channel import RunningTask
from skillhost._worker.values import encode, plain
from skillhost.context import Context
from skillhost.errors import SkillError

PACKAGE = "_skill"
CO_COROUTINE = 0x80
SUMMARY_WAIT_S = 1
SIGNATURE_HINT = "Each field of the input is a keyword argument: name them, or write def run(ctx, **input)."


def mount(code_dir: str) -> None:
    """Makes the skill's files importable both ways: `import helper` and `from . import helper`."""
    declare_package([code_dir])
    sys.path.insert(0, code_dir)


def declare_package(folders: list[str]) -> None:
    package = sys.modules[PACKAGE] = ModuleType(PACKAGE)
    package.__path__ = folders


class SkillCode:
    """A skill's imported handler or validator."""

    def __init__(self, role: str, file: str, config_text: str) -> None:
        name = os.path.basename(file)
        module = import_module(f"{PACKAGE}.{name.removesuffix('.py')}")
        self.validates = role == "validator"
        function = _validator(module) if self.validates else getattr(module, "run", None)
        if not callable(function):
            raise AttributeError(
                f"{name} must define a function named {'validate' if self.validates else 'run'}."
            )
        self.summarize: Callable[[Any], Any] | None = (
            None if self.validates else getattr(module, "summarize", None)
        )
        self._function: Callable[..., Any] = function
        self._config_text = config_text
        self._parameters = _parameters(function)
        self.is_async = bool(_flags(function) & CO_COROUTINE)

    def call(self, task: RunningTask) -> Any:
        arguments = task.frame["input"]
        if self.validates:
            returned = self._function(
                *(arguments["output"], arguments["input"])[: 2 if self._parameters[1:] else 1]
            )
            return None if _is_same_output(returned, arguments["output"]) else returned
        if "ctx" in self._parameters:
            if "ctx" in arguments:
                raise SkillError("The input may not have a field named ctx.", "INVALID_PARAMS")
            arguments["ctx"] = Context(task, self._config_text)
        try:
            return self._function(**arguments)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # Raised inside the handler.
                raise
            raise TypeError(f"{error}. {SIGNATURE_HINT}") from None


def _validator(module: ModuleType) -> Any:
    if hasattr(module, "validate"):
        return module.validate
    named = [
        value
        for name, value in vars(module).items()
        if name.startswith("validate_") and getattr(value, "__module__", None) == module.__name__
    ]
    return named[0] if len(named) == 1 else None


def _is_same_output(returned: Any, output: Any) -> bool:
    """A validator that raises on failure often returns the output, or a pydantic model of it."""
    if not isinstance(output, dict):
        return False
    fields = set(
        getattr(type(returned), "model_fields", None) or getattr(type(returned), "__fields__", None) or ()
    )
    return returned is output or bool(fields and output and (fields <= set(output) or fields >= set(output)))


def _flags(function: Any) -> int:
    return int(getattr(getattr(function, "__code__", None), "co_flags", 0))


def _parameters(function: Any) -> tuple[str, ...]:
    # Importing `inspect` takes longer than starting Python, so a plain function is examined directly.
    if type(function) is type(mount) and not hasattr(function, "__wrapped__"):
        code = function.__code__
        return tuple(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    from inspect import signature

    return tuple(signature(function).parameters)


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
    """The summary is optional: if it fails, the call still succeeds."""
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
