"""What a part is given, and how it tells of progress and failure."""

import resource
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn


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
    only: str
    before: Path | None


class Failure(Exception):
    """Nothing more can be measured, or the figures would not be true."""


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def allow_open_files(count: int, part: str) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < count:
        raise Failure(f"the part {part} needs {count:,} open files, and `ulimit -Hn` allows {hard:,}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))


def as_command(main: Callable[[], int | None]) -> NoReturn:
    """Exits as `main` says, or with the message of its failure."""
    # Unwinding is what stops the servers and removes their stores.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
