from __future__ import annotations

import os
import sys
from importlib import import_module
from types import ModuleType
from typing import Any, Callable

from skillhost._worker.job import Job
from skillhost.context import Context
from skillhost.errors import SkillError

PACKAGE = "_skill"
CO_COROUTINE = 0x80
CALLING_FORM = "Each field of the input is a keyword argument: name them, or write def run(ctx, **input)."


def mount(code_dir: str) -> None:
    """Makes the skill's files importable both ways: `import helper` and `from . import helper`."""
    declare_package([code_dir])
    sys.path.insert(0, code_dir)


def declare_package(folders: list[str]) -> None:
    package = sys.modules[PACKAGE] = ModuleType(PACKAGE)
    package.__path__ = folders


class SkillCode:
    """A skill's handler or validator, imported."""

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

    def call(self, job: Job) -> Any:
        given = job.order["input"]
        if self.validates:
            found = self._function(*(given["output"], given["input"])[: 2 if self._parameters[1:] else 1])
            return None if _is_parsed(found, given["output"]) else found
        if "ctx" in self._parameters:
            if "ctx" in given:
                raise SkillError("The input may not have a field named ctx.", "INVALID_PARAMS")
            given["ctx"] = Context(job, self._config_text)
        try:
            return self._function(**given)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # The handler did start.
                raise
            raise TypeError(f"{error}. {CALLING_FORM}") from None


def _validator(module: ModuleType) -> Any:
    if hasattr(module, "validate"):
        return module.validate
    named = [
        value
        for name, value in vars(module).items()
        if name.startswith("validate_") and getattr(value, "__module__", None) == module.__name__
    ]
    return named[0] if len(named) == 1 else None


def _is_parsed(found: Any, output: Any) -> bool:
    """A validator that raises on a fault often hands back the output, or a pydantic model made from it."""
    if not isinstance(output, dict):
        return False
    fields = set(getattr(type(found), "model_fields", None) or getattr(type(found), "__fields__", None) or ())
    return found is output or bool(fields and output and (fields <= set(output) or fields >= set(output)))


def _flags(function: Any) -> int:
    return int(getattr(getattr(function, "__code__", None), "co_flags", 0))


def _parameters(function: Any) -> tuple[str, ...]:
    # Importing `inspect` takes longer than starting Python, so a plain function is read directly.
    if type(function) is type(mount) and not hasattr(function, "__wrapped__"):
        code = function.__code__
        return tuple(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    from inspect import signature

    return tuple(signature(function).parameters)
