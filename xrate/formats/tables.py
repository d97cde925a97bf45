"""Tables of text, for a terminal or a web page. In each, the first row is the heading."""

import html
import math
import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"[=+@]|-(?![\d.e+-]*$)")


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """The first column is set to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *cells in rows:
        padded = [cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)]
        lines.append("  ".join([name.ljust(widths[0]), *padded]) + "\n")
    return "".join(lines)


def printable(text: str) -> str:
    """A user's text on one line, with nothing that a terminal would obey."""
    return _CONTROL.sub(" ", text)


def number_cell(value: float | None, style: str = ".6g") -> str:
    return "NA" if value is None or math.isnan(value) else format(value, style)


def _cell(text: str) -> str:
    """A spreadsheet would run a formula, so one gets the apostrophe that marks text. A quote must not open a string."""
    if _FORMULA.match(text):
        text = "'" + text
    if '"' in text:
        text = '"' + text.replace('"', '""') + '"'
    return printable(text)


def tab_separated(row: Iterable[str]) -> str:
    """One line."""
    return "\t".join(map(_cell, row)) + "\n"


def escape(text: str) -> str:
    """Bytes that were not UTF-8 become question marks, so that the page is UTF-8."""
    return html.escape(text.encode(errors="replace").decode())


def element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def html_table(rows: Iterable[Sequence[str]], caption: str = "") -> str:
    lines = [element("caption", caption)] if caption else []
    for number, row in enumerate(rows):
        tag = "td" if number else "th"
        lines.append("<tr>" + "".join(element(tag, cell) for cell in row) + "</tr>")
    return "<table>" + "\n".join(lines) + "</table>"


def html_text(lines: Iterable[str]) -> str:
    """Lines that keep their columns."""
    text = escape("\n".join(lines))
    return f'<pre style="overflow-x: auto; white-space: pre">{text}</pre>'
