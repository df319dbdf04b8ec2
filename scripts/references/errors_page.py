"""Every status and error code."""

import re
from collections.abc import Iterator

from .markdown import code, table
from .shapes import Json
from .surface import ROOT


def blocks(description: Json) -> Iterator[str]:
    schemas, status_of = description["components"]["schemas"], _statuses()
    yield "# Error reference"
    yield (
        "A call's result has a `status`. One that did not succeed also has an [`error`](rest.md#failure), with a "
        "`code`. The set of statuses is closed, but later releases may add codes."
    )
    yield "## Statuses"
    yield table(["Status", "Meaning"], ([code(one["const"]), one["description"]] for one in schemas["Status"]["oneOf"]))
    yield "## Codes"
    order = [status["const"] for status in schemas["Status"]["oneOf"]]
    codes = sorted(schemas["Code"]["oneOf"], key=lambda one: (order.index(status_of[one["const"]]), one["const"]))
    rows = ([code(one["const"]), code(status_of[one["const"]]), one["description"]] for one in codes)
    yield table(["Code", "Status", "Meaning"], rows)


def _statuses() -> dict[str, str]:
    """The arms of `Code::status`, since the description does not say which status goes with a code."""
    source = (ROOT / "crates/core/src/failure/code.rs").read_text(encoding="utf-8")
    arms = re.findall(r"((?:Self::\w+[\s|]*)+)=> Status::(\w+)", source)
    return {_snake(name).upper(): _snake(status) for names, status in arms for name in re.findall(r"::(\w+)", names)}


def _snake(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
