"""Converts a cell's text to its column's type. Only spellings with one meaning pass."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

EXPECTED = {
    "integer": "a whole number such as 1200",
    "number": "a number such as 1200.5",
    "boolean": "true or false",
    "date": "a date such as 2026-01-31",
}
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# 01/02/2026 is missing because its meaning differs from country to country.
DATE_FORMATS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日"] + [
    layout.replace("%b", month) for month in ("%b", "%B") for layout in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
]
NUMBER = re.compile(r"[+-]?(\d{1,100}(\.\d*)?|\.\d+)(e[+-]?\d\d?)?", re.IGNORECASE)


def find_decimal_mark(numbers: Iterable[str]) -> str | None:
    """The mark that the file's numbers agree on. One before three digits, as in 1,234, proves nothing."""
    endings = (re.fullmatch(r"[+-]?[\d\s.,]*([.,])(\d{1,2}|\d{4,})", text) for text in numbers)
    marks = {ending[1] for ending in endings if ending}
    return marks.pop() if len(marks) == 1 else None


def convert(name: str, text: str, kind: str, decimal_mark: str | None) -> object:
    if kind == "string":
        return text
    if not text:
        return None
    # Full-width forms and no-break spaces become ASCII.
    plain = re.sub(r"[！-～]", lambda wide: chr(ord(wide[0]) - 0xFEE0), " ".join(text.split()))
    value: object
    if kind == "boolean":
        value = BOOLEANS.get(plain.lower())
    elif kind == "date":
        value = parse_date(plain)
    else:
        value = parse_number(plain, kind, decimal_mark)
    if value is None:
        raise ValueError(f"{name} must be {EXPECTED[kind]}, got {text!r}")
    return value


def parse_date(text: str) -> str | None:
    for layout in DATE_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(text, layout).date().isoformat()
    return None


def parse_number(text: str, kind: str, decimal_mark: str | None) -> int | float | None:
    separator = {".": "[ ,]", ",": "[ .]", None: " "}[decimal_mark]
    if re.fullmatch(rf"[+-]?[1-9]\d?\d?({separator}\d{{3}})+([{decimal_mark or '.'}]\d+)?", text):
        text = re.sub(separator, "", text)
    if decimal_mark == ",":
        text = text.replace(",", ".")
    if not NUMBER.fullmatch(text):
        return None
    if kind == "number":
        return float(text) if re.search("[.eE]", text) else int(text)
    # A spreadsheet may write 2 as 2.0 or 2.00, but 2.000 can mean two thousand.
    whole = re.fullmatch(r"([+-]?\d+)(\.(0{1,2}|0{4,}))?", text)
    return int(whole[1]) if whole else None
