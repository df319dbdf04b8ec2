"""What a part is given, and how it tells of progress and failure."""

import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Run:
    """The binary to measure, an empty folder to work in, and the command's options."""

    reach: Path
    folder: Path
    seconds: int
    rounds: int
    stored: int
    minutes: float
    chart: Path | None


class Failure(Exception):
    """Nothing more can be measured, or the figures would not be true."""


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
