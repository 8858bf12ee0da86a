"""pdb for `skillhost run --inspect`. A worker has no terminal, so commands come over its channel."""

from __future__ import annotations

import io
import sys
from functools import partial
from pdb import Pdb
from typing import Any, Callable

from skillhost._worker.origin import origin_task


class Terminal(io.StringIO):
    """Collects pdb's output, and exchanges it for the next command."""

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        task = origin_task.get()
        output = self.getvalue()
        self.seek(0)
        self.truncate()
        command = task.request({"type": "debug", "output": output}) if task else "continue"
        return f"{command}\n"


def under_debugger(function: Callable[..., Any], is_async: bool) -> Callable[..., Any]:
    """The returned function stops at the first line of `function`, and at each `breakpoint()`."""
    terminal = Terminal()
    debugger = Pdb(stdin=terminal, stdout=terminal, nosigint=True, readrc=False)
    sys.breakpointhook = lambda *_args, **_options: debugger.set_trace(sys._getframe(1))

    async def run_async(**arguments: Any) -> Any:
        debugger.set_trace()
        try:
            return await function(**arguments)
        finally:
            sys.settrace(None)

    return run_async if is_async else partial(debugger.runcall, function)
