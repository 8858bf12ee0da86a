from __future__ import annotations

import csv
import json
from typing import Any

from skillhost import Context

# A spreadsheet reads a cell that begins with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def run(
    rows: list[dict[str, Any]], filename: str, ctx: Context, columns: list[str] | None = None
) -> dict[str, object]:
    columns = columns or list(dict.fromkeys(name for row in rows for name in row))
    # The byte order mark tells Excel that the file is UTF-8.
    with open(filename, "w", encoding="utf-8-sig", errors="replace", newline="") as file:
        # Quoted text stays one cell where the list separator is a semicolon.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(cell, columns))
        writer.writerows([cell(row.get(name)) for name in columns] for row in rows)
    ctx.keep(filename)
    return {"filename": filename, "row_count": len(rows), "columns": columns}


def cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(FORMULA_STARTS) else value
    if isinstance(value, (bool, list, dict)):
        return json.dumps(value, ensure_ascii=False)
    return value
