from __future__ import annotations

from itertools import zip_longest
from pathlib import Path

from cells import convert, find_decimal_mark
from skillhost import SkillError
from table import find_totals, match_columns, read_table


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
    numeric = [at for at, name in enumerate(columns) if types.get(name) in ("integer", "number")]
    mark = find_decimal_mark(cells[at] for _, cells in lines for at in numeric if at < len(cells))
    totals = find_totals(lines)
    for line, cells in lines:
        if line in totals:
            errors.append({"line": line, "message": "this is a totals row, not a record"})
            continue
        try:
            rows.append(read_record(columns, cells, required, types, mark))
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
    columns: list[str], cells: list[str], required: list[str], types: dict[str, str], decimal_mark: str | None
) -> dict[str, object]:
    record: dict[str, object] = {}
    for name, text in zip_longest(columns, cells, fillvalue=""):
        if text and not name:
            raise ValueError(f"{text!r} is in a column with no name; quote a value that holds the separator")
        if not text and name in required:
            raise ValueError(f"{name} is required")
        if name:
            record[name] = convert(name, text, types.get(name, "string"), decimal_mark)
    return record
