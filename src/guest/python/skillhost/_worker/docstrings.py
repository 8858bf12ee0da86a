"""Splits a docstring in the Google, NumPy or Sphinx style."""

from __future__ import annotations

import re

PARAMETER_TITLES = "args|arguments|parameters|params|keyword args|keyword arguments|other parameters|参数"
OTHER_TITLES = "returns?|yields?|raises|examples?|attributes|返回"
SECTION = re.compile(
    rf"^(?:({PARAMETER_TITLES})|{OTHER_TITLES})[ \t]*(?:[:：][ \t]*$|\n-{{3,}}[ \t]*$)", re.I | re.M
)
SPHINX_FIELD = re.compile(r"^:(\w+)(?: [^:\n]*?(\w+))?:(.*(?:\n[ \t]+.*)*)", re.M)
ENTRY = re.compile(r"[-*\s]*(\w+(?:, *\w+)*) *(?:\(.*?\) *(?=[:：]))?[:：]?(.*)")


def split_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description, and the description of each parameter. `text` has no common indentation."""
    parameters = {
        name: _one_line(body)
        for field, name, body in SPHINX_FIELD.findall(text)
        if field in ("param", "parameter", "arg", "argument", "key", "keyword")
    }
    text = SPHINX_FIELD.sub("", text)
    headings = list(SECTION.finditer(text))
    prose = [text[: headings[0].start()] if headings else text]
    for heading, end in zip(headings, [*(each.start() for each in headings[1:]), len(text)]):
        is_numpy = "\n" in heading[0]
        body = text[heading.end() : end]
        # In the Google style, a paragraph that is not indented ends the section.
        section, *rest = [body] if is_numpy else re.split(r"\n\n(?=\S)", body, maxsplit=1)
        prose += rest
        if heading[1]:
            parameters.update(_entries(section, is_numpy))
    return "\n\n".join(part.strip() for part in prose if part.strip()), parameters


def _entries(section: str, is_numpy: bool) -> dict[str, str]:
    lines = [line for line in section.splitlines() if line.strip()]
    depth = min((len(line) - len(line.lstrip()) for line in lines), default=0)
    entries = re.split(r"\n(?=\S)", "\n".join(line[depth:] for line in lines))
    described = {}
    for entry in entries:
        first, _, rest = entry.partition("\n")
        if match := ENTRY.match(first):
            # In the NumPy style, the first line has only names and a type.
            text = _one_line(rest if is_numpy else f"{match[2]} {rest}")
            described.update({name.strip(): text for name in match[1].split(",")})
    return described


def _one_line(text: str) -> str:
    return " ".join(text.split())
