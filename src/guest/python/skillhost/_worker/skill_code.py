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
from skillhost.errors import SkillError, SkillValidationError

PACKAGE = "_skill"
CO_VARKEYWORDS = 0x08
CO_COROUTINE = 0x80
# A hint made only of these words needs no conversion.
JSON_HINT_WORDS = {*"str int bool dict list object None Any Dict List Optional typing class".split()}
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
            None if self.validates else getattr(module, "summarize", getattr(module, "summarizer", None))
        )
        self._function: Callable[..., Any] = function
        self._config_text = config_text
        self._parameters, self._takes_any_keyword = _parameters(function)
        self._convert: Callable[[dict[str, Any]], None] | None = None
        if not self.validates and _needs_conversion(function):
            self._convert = _converter(function)
        self.is_async = bool(_flags(function) & CO_COROUTINE)

    def attach_debugger(self) -> None:
        from skillhost._worker.debugger import under_debugger

        self._function = under_debugger(self._function, self.is_async)

    def call(self, task: RunningTask) -> Any:
        arguments = task.frame["input"]
        if self.validates:
            return self._validate(arguments["output"], arguments["input"])
        if not self._takes_any_keyword and (extra := arguments.keys() - self._parameters):
            print(f"run has no parameter for {', '.join(sorted(extra))}: not passed", file=sys.stderr)
            arguments = {name: value for name, value in arguments.items() if name not in extra}
        if self._convert:
            self._convert(arguments)
        elif "hasExponent" in task.frame and "int" in _hint_words(self._function):
            # A plain `int` needs converting only for a number such as 1e+21.
            _converter(self._function)(arguments)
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

    def _validate(self, output: Any, input: Any) -> Any:
        try:
            returned = self._function(*(output, input)[: 2 if self._parameters[1:] else 1])
        except SkillValidationError as error:
            return [False, error.problems]
        return None if _is_same_output(returned, output) else returned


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
    model = getattr(type(returned), "model_fields", None) or getattr(type(returned), "__fields__", None) or {}
    fields = {getattr(field, "alias", None) or name for name, field in model.items()}
    return returned is output or bool(fields and output and (fields <= set(output) or fields >= set(output)))


def _flags(function: Any) -> int:
    return int(getattr(getattr(function, "__code__", None), "co_flags", 0))


def _is_plain_function(function: Any) -> bool:
    """Importing `inspect` takes longer than starting Python, so a plain function is examined directly."""
    return type(function) is type(mount) and not hasattr(function, "__wrapped__")


def _parameters(function: Any) -> tuple[tuple[str, ...], bool]:
    """The names of the parameters, and whether there is also a `**kwargs`."""
    if _is_plain_function(function):
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return names, bool(code.co_flags & CO_VARKEYWORDS)
    from inspect import signature

    parameters = signature(function).parameters
    return tuple(parameters), any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _converter(function: Any) -> Callable[[dict[str, Any]], None]:
    from skillhost._worker.hints import TypedArguments

    return TypedArguments(function).convert


def _needs_conversion(function: Any) -> bool:
    if not _is_plain_function(function):
        return True
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    has_field = any(type(default).__name__ == "FieldInfo" for default in defaults)
    return has_field or not JSON_HINT_WORDS.issuperset(_hint_words(function))


def _hint_words(function: Any) -> list[str]:
    try:
        hints = [hint for name, hint in function.__annotations__.items() if name not in ("ctx", "return")]
    except NameError:  # Since Python 3.14, hints are evaluated here.
        return []
    return "".join(char if char.isalnum() else " " for char in " ".join(map(str, hints))).split()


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
