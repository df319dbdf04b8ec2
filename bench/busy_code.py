"""Rewrites the list of the code that a serving gateway runs, by watching one under Valgrind."""

import os
import re
import tempfile
from pathlib import Path

from bench import calls, load, nginx, programs
from bench.project import shop
from bench.run import Failure, as_command, progress

LIST = programs.ROOT / "crates/agent-reach/busy-code.txt"
HEADING = (
    "# How the names of the functions that a serving gateway runs begin. `python3 -m bench.busy_code` writes this."
)
# More parts would make the list longer, and fewer would take in more code that does not run.
PARTS = 3


def main() -> None:
    programs.require("nginx", "wrk", "valgrind")
    os.environ["CARGO_PROFILE_RELEASE_STRIP"] = "false"
    reach = programs.reach()
    with tempfile.TemporaryDirectory(dir=programs.workspace()) as name:
        symbols = _run_by(reach, Path(name))
    if not symbols:
        raise Failure(f"{reach} has no symbols in the form that is expected")
    beginnings = sorted({_beginning(symbol) for symbol in symbols})
    LIST.write_text("\n".join([HEADING, *beginnings, ""]))
    progress(f"{len(symbols):,} functions ran, and {len(beginnings):,} lines name them")


def _run_by(reach: Path, folder: Path) -> set[str]:
    profile = folder / "profile"
    valgrind = [programs.find("valgrind"), "--tool=callgrind", "--demangle=no", f"--callgrind-out-file={profile}"]
    with (
        nginx.origin(folder / "origin") as origin,
        shop(folder / "reach", origin.port).start(reach, valgrind) as gateway,
    ):
        for call in (calls.read, calls.write, calls.refused_write, calls.list_tools):
            progress(f"Watching {call.__name__}")
            load.send(gateway, call(gateway.port), seconds=5, connections=2)
            load.settle()
    return set(re.findall(r"_ZN[\w$.]+?(?=17h[0-9a-f]{16}E)", profile.read_text()))


def _beginning(symbol: str) -> str:
    """The first parts of a mangled name, each of which has its length before it."""
    # The standard library's generic code is compiled into every crate, so its modules are too large to take whole.
    if re.match(r"_ZN\d(core|alloc|std)\d", symbol):
        return symbol
    end = len("_ZN")
    for _ in range(PARTS):
        if length := re.match(r"\d+", symbol[end:]):
            end += length.end() + int(length[0])
    return symbol[:end]


if __name__ == "__main__":
    as_command(main)
