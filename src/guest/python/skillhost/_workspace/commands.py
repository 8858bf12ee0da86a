"""The commands that a workspace adds to its PATH."""

from __future__ import annotations

import json
import os
import re
import sys

from skillhost._workspace.client import request
from skillhost.errors import SkillError

USAGE_STATUS = 2
EXECUTABLE_MODE = re.compile(r"(.*,)?[ugoa]*[+=][rw]*x.*|0?[1357][0-7][0-7]")


def skill(arguments: list[str]) -> int:
    """Prints a skill's data as JSON."""
    if not 1 <= len(arguments) <= 2 or arguments[0] in ("-h", "--help"):
        print("usage: skill REF [JSON | -]", file=sys.stderr)
        return USAGE_STATUS
    ref, text = [*arguments, "{}"][:2]
    try:
        input = json.loads(sys.stdin.read() if text == "-" else text)
        data = request({"type": "invoke", "ref": ref, "input": input})
    except ValueError as error:
        print(f"INVALID_PARAMS: The arguments are not valid JSON: {error}", file=sys.stderr)
        return USAGE_STATUS
    except SkillError as error:
        print(f"{error.code}: {error.message}", file=sys.stderr)
        return 1
    print(json.dumps(data, ensure_ascii=False))
    return 0


def chmod(arguments: list[str]) -> int:
    """The sandbox ignores changes of mode, so a file is made executable by creating it again."""
    mode, *paths = [word for word in arguments if not word.startswith("-")] or [""]
    try:
        for path in map(os.path.realpath, paths if EXECUTABLE_MODE.fullmatch(mode) else []):
            if not os.access(path, os.X_OK):
                _recreate_executable(path)
    except OSError as error:
        print(f"chmod: {error}", file=sys.stderr)
        return 1
    return 0


def _recreate_executable(path: str) -> None:
    copy = f"{path}.{os.getpid()}"
    with open(path, "rb") as source, open(os.open(copy, os.O_WRONLY | os.O_CREAT, 0o755), "wb") as target:
        target.writelines(source)
    os.replace(copy, path)
