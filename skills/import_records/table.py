"""Finds the header and the rows in CSV text as people save it."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from skillhost import SkillError

Row = tuple[int, list[str]]

SAMPLE_ROWS = 50


def read_table(text: str) -> tuple[list[str], list[Row]]:
    """The column names, and each row that is not blank with its line number."""
    # A table that was pasted from a chat may keep its code fence.
    fenced = re.fullmatch(r"\s*```\w*(\r?\n.*\n)```\s*", text, re.DOTALL)
    text = fenced[1] if fenced else text
    # Excel's hint line; blanked and not removed, so that line numbers stay true.
    hint = re.match(r"sep=(.)(?=\r?\n)", text)
    text = text[hint.end() :] if hint else text
    delimiter = hint[1] if hint else max(",;\t|", key=lambda candidate: fit(text, candidate))
    rows = list(read_rows(text, delimiter, strict=True))
    if not rows:
        raise SkillError("The CSV is empty.", "INVALID_PARAMS")
    start = next((at for at, (_, cells) in enumerate(rows[:SAMPLE_ROWS]) if not is_title(cells)), 0)
    if (
        start
        and sum(len(cells) > 1 for _, cells in rows[start:]) * 2 <= len(rows) - start
        or start == len(rows) - 1
    ):
        start = 0
    line, columns = rows[start]
    repeated = [name for name, count in Counter(filter(None, columns)).items() if count > 1]
    if repeated:
        raise SkillError(f"Line {line} names the column {repeated[0]!r} twice. Rename one.", "INVALID_PARAMS")
    return columns, rows[start + 1 :]


def is_title(cells: list[str]) -> bool:
    """A title fills one cell. So does a header with one name after an unnamed index column."""
    return sum(map(bool, cells)) == 1 and not (len(cells) == 2 and cells[1])


def fit(text: str, delimiter: str) -> tuple[int, int]:
    """The right delimiter splits the most rows into the same number of cells."""
    widths = Counter(len(cells) for _, cells in islice(read_rows(text, delimiter), SAMPLE_ROWS))
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))


def read_rows(text: str, delimiter: str, strict: bool = False) -> Iterator[Row]:
    csv.field_size_limit(len(text) + 1)
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise SkillError(
            f"Line {line} is not valid CSV ({error}). Check its quotes.", "INVALID_PARAMS"
        ) from error
