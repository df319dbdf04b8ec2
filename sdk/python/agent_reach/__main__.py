"""`python -m agent_reach`: turns a file of executors into a receptor, and serves its calls."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

from ._errors import ReachError
from ._program import serve_call
from ._receptor import describe


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m agent_reach", description="Run Python executors behind a gateway.")
    commands = parser.add_subparsers(dest="command", required=True)
    receptor = commands.add_parser("receptor", help="print the receptor for a file; run it in the project's folder")
    receptor.add_argument("file", type=Path)
    receptor.add_argument("--name", help="the receptor's id; by default the file's name")
    receptor.add_argument("--port", type=int, action="append", default=[], help="a TCP port that it may connect to")
    receptor.add_argument("--read", action="append", default=[], metavar="PATH", help="a path that it may read")
    receptor.add_argument("--write", action="append", default=[], metavar="PATH", help="a path that it may change")
    execute = commands.add_parser("execute", help="serve one call; the gateway runs this")
    execute.add_argument("file", type=Path)
    return parser


def _main() -> int:
    options = _parser().parse_args()
    if options.command == "execute":
        return serve_call(options.file)
    try:
        with redirect_stdout(sys.stderr):
            receptor = describe(
                options.file, options.name or options.file.stem, options.port, options.read, options.write
            )
    except ReachError as error:
        print(error, file=sys.stderr)
        return 1
    sys.stdout.buffer.write(json.dumps(receptor, indent=2, ensure_ascii=False).encode() + b"\n")
    return 0


if __name__ == "__main__":
    sys.exit(_main())
