"""Finds the header and the rows in CSV text as people save it."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice

from skillhost import SkillError

Row = tuple[int, list[str]]

SAMPLE_ROWS = 50
TOTAL = re.compile(
    r"(totals?|sum|(?P<certain>(grand |sub[ -]?)totals?|合计|总计|小计))\s*[:：]?", re.IGNORECASE
)
NUMBER = re.compile(r"[+-]?\d{1,100}(\.\d{1,100})?")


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


def match_columns(columns: list[str], wanted: list[str]) -> list[str]:
    """Gives a column the caller's spelling if they differ only in letter case, spaces and underscores."""

    def key(name: str) -> str:
        return re.sub(r"[\s_-]+", " ", name).casefold()

    counts = Counter(map(key, columns))
    names = {key(name): name for name in wanted if name not in columns and counts[key(name)] == 1}
    # If the header is in capitals and the caller's names are not, the other columns follow the caller too.
    lower = bool(names) and "".join(columns).isupper() and "".join(wanted).islower()
    return [names.get(key(name), name.lower() if lower else name) for name in columns]


def find_totals(rows: list[Row]) -> set[int]:
    """The lines that total other rows. "Total" can also be a name, so it must come last or add up."""
    totals = set()
    sums: dict[int, Decimal] = {}
    for at, (line, cells) in enumerate(rows):
        numbers = {column: Decimal(cell) for column, cell in enumerate(cells) if NUMBER.fullmatch(cell)}
        words = [cell for cell in cells if cell and not re.fullmatch(r"[\W\d]+", cell)]
        label = TOTAL.fullmatch(words[0]) if len(words) == 1 and len(cells) > 1 else None
        adds_up = [sums.get(column) == number for column, number in numbers.items()]
        is_last = at == len(rows) - 1
        is_unlabelled = is_last and at > 1 and rows[0][1][0] and not cells[0] and not words
        if (label and at and (label["certain"] or is_last or any(adds_up))) or (
            is_unlabelled and adds_up and all(adds_up)
        ):
            totals.add(line)
        else:
            for column, number in numbers.items():
                sums[column] = sums.get(column, 0) + number
    return totals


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
