"""The little Markdown that the pages need."""

import re
from collections.abc import Iterable, Sequence


def code(text: str) -> str:
    return f"`{text}`"


def link(heading: str, text: str | None = None) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{text or heading}](#{anchor})"


def sentence(text: str) -> str:
    return text if not text or text.endswith((".", "?")) else f"{text}."


def series(texts: Iterable[str], conjunction: str) -> str:
    *others, last = dict.fromkeys(texts)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def either(texts: Iterable[str]) -> str:
    return series(texts, "or")


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Leaves out each column that is empty, and so is empty itself if there are no rows."""
    body = list(rows)
    kept = [column for column in range(len(head)) if any(row[column] for row in body)]

    def line(row: Sequence[str]) -> str:
        cells = (" ".join(row[column].split()).replace("|", "\\|") for column in kept)
        return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)

    return "\n".join([line(head), "|" + "---|" * len(kept), *map(line, body)]) if body else ""
