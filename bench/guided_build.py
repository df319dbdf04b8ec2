"""Builds `reach` with profile-guided optimization: once to count what the benchmark's calls run, and again by those counts."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from bench import calls, load, nginx, programs
from bench.project import shop
from bench.run import Failure, as_command, progress

FOLDER = programs.TARGET / "guided"
COUNTS = FOLDER / "counts"
PROFILE = FOLDER / "reach.profdata"


def main() -> None:
    programs.require("cargo", "rustc", "nginx", "wrk")
    merger = _merger()
    progress("Building a gateway that counts what it runs")
    counting = _build(f"-Cprofile-generate={COUNTS}")
    # Counts of an earlier build would be merged with this one's.
    shutil.rmtree(COUNTS, ignore_errors=True)
    _exercise(counting)
    if not (counts := list(COUNTS.glob("*.profraw"))):
        raise Failure(f"{counting} left no counts in {COUNTS}")
    programs.execute(merger, "merge", "--output", PROFILE, *counts)
    progress("Building by the counts")
    print(_build(f"-Cprofile-use={PROFILE}"))


def _merger() -> str:
    """Another LLVM's copy may refuse the counts, and only after a long build."""
    beside_compiler = Path(_output("rustc", "--print", "target-libdir")).with_name("bin")
    path = shutil.which("llvm-profdata", path=beside_compiler) or shutil.which("llvm-profdata")
    needed = _llvm_version("rustc", "--version", "--verbose")
    if path is None or _llvm_version(path, "merge", "--version") != needed:
        raise Failure(f"llvm-profdata of LLVM {needed} is needed; `rustup component add llvm-tools` brings it")
    return path


def _llvm_version(*command: str) -> str | None:
    found = re.search(r"LLVM version:? (\d+)", _output(*command))
    return found[1] if found else None


def _build(flag: str) -> Path:
    """The two builds may differ only in `flag`. Another Cargo profile renames the functions, and no count would match."""
    os.environ["CARGO_ENCODED_RUSTFLAGS"] = "\x1f".join([*os.environ.get("RUSTFLAGS", "").split(), flag])
    # A named target keeps the flag away from build scripts and macros.
    host = _output("rustc", "--print", "host-tuple")
    programs.execute("cargo", "build", "--release", "--locked", "--bin=reach", "--target", host, "--target-dir", FOLDER)
    return FOLDER / host / "release/reach"


def _exercise(reach: Path) -> None:
    with (
        tempfile.TemporaryDirectory(dir=programs.workspace()) as folder,
        nginx.origin(Path(folder, "origin")) as origin,
        shop(Path(folder, "reach"), origin.port).start(reach) as gateway,
    ):
        for call, seconds in ((calls.read, 6), (calls.write, 6), (calls.refused_write, 1), (calls.list_tools, 1)):
            progress(f"Counting {call.__name__}")
            for connections in (load.CONNECTIONS, 1):
                load.send(gateway, call(gateway.port), seconds, connections)
                load.settle()


def _output(*command: str) -> str:
    return subprocess.run(command, cwd=programs.ROOT, stdout=subprocess.PIPE, text=True, check=False).stdout.strip()


if __name__ == "__main__":
    as_command(main)
