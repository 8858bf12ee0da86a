from __future__ import annotations

import re
from datetime import date
from itertools import zip_longest
from pathlib import Path
from typing import Callable

from skillhost import SkillError
from table import find_totals, match_columns, read_table

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

# Only spellings with one meaning pass: 1,234 and 01/02/2026 differ from country to country.
TYPES: dict[str, tuple[str, str, Callable[[str], object]]] = {
    "string": ("text", r".*", str),
    # A spreadsheet may write 2 as 2.0 or 2.00, but 2.000 can mean two thousand.
    "integer": (
        "a whole number such as 1200",
        r"[+-]?\d{1,100}(\.(0{1,2}|0{4,}))?",
        lambda text: int(text.partition(".")[0]),
    ),
    "number": (
        "a number such as 1200.5",
        r"[+-]?(\d{1,100}(\.\d*)?|\.\d+)(e[+-]?\d\d?)?",
        lambda text: float(text) if re.search("[.eE]", text) else int(text),
    ),
    "boolean": ("true or false", "|".join(BOOLEANS), lambda text: BOOLEANS[text.lower()]),
    "date": (
        "a date such as 2026-01-31",
        r"\d{4}-\d\d-\d\d",
        lambda text: date.fromisoformat(text).isoformat(),
    ),
}


def run(
    filename: str | None = None,
    csv: str | None = None,
    required: list[str] | None = None,
    types: dict[str, str] | None = None,
) -> dict[str, object]:
    required, types = required or [], types or {}
    columns, lines = read_table((read_file(filename) if csv is None else csv).lstrip("\ufeff"))
    columns = match_columns(columns, [*required, *types])
    for name in [*required, *types]:
        if name not in columns:
            raise SkillError(f"There is no column {name!r}; the header has {columns}.", "INVALID_PARAMS")
    rows, errors = [], []
    totals = find_totals(lines)
    for line, cells in lines:
        if line in totals:
            errors.append({"line": line, "message": "this is a totals row, not a record"})
            continue
        try:
            rows.append(read_record(columns, cells, required, types))
        except ValueError as error:
            errors.append({"line": line, "message": str(error)})
    return {"columns": list(filter(None, columns)), "rows": rows, "errors": errors}


def read_file(filename: str | None) -> str:
    sent = sorted(str(path) for path in Path().rglob("*") if path.is_file())
    if filename is None and len(sent) == 1:
        filename = sent[0]
    if filename is None or filename not in sent:
        raise SkillError(
            f"Pass csv, or send a file and name it in filename. Files sent: {sent}.", "INVALID_PARAMS"
        )
    try:
        text = Path(filename).read_bytes().decode()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise SkillError(f"{filename} is not UTF-8 text. Save it as 'CSV UTF-8'.", "INVALID_PARAMS")
    return text


def read_record(
    columns: list[str], cells: list[str], required: list[str], types: dict[str, str]
) -> dict[str, object]:
    record: dict[str, object] = {}
    for name, text in zip_longest(columns, cells, fillvalue=""):
        if text and not name:
            raise ValueError(f"{text!r} is in a column with no name; quote a value that holds the separator")
        if not text and name in required:
            raise ValueError(f"{name} is required")
        if name:
            record[name] = convert(name, text, types.get(name, "string"))
    return record


def convert(name: str, text: str, kind: str) -> object:
    expected, pattern, parse = TYPES[kind]
    if not text and kind != "string":
        return None
    try:
        if re.fullmatch(pattern, text, re.IGNORECASE | re.DOTALL):
            return parse(text)
    except ValueError:
        pass
    raise ValueError(f"{name} must be {expected}, got {text!r}")
