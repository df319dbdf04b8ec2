"""A gateway as a child process."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from typing_extensions import Self

from ._errors import ReachError

START_SECONDS = 120
# A little more than the gateway gives its running calls by default.
STOP_SECONDS = 30


class LocalGateway:
    """Runs `reach serve` for the length of a `with` block, at `url`.

    `config` is a project's folder or its settings file, where `listen: 127.0.0.1:0` takes a free port.
    `env` is added to this process's environment.
    """

    url: str

    def __init__(self, config: str | os.PathLike[str] = ".", *, env: Mapping[str, str] | None = None) -> None:
        path = Path(config).absolute()
        self._config = path / "reach.yaml" if path.is_dir() else path
        self._env = dict(env or {})
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            # A pipe that nobody reads would fill up.
            log = cleanup.enter_context(tempfile.TemporaryFile())
            command = [_find_binary(), "serve", "--json", "--config", str(self._config)]
            try:
                process = subprocess.Popen(
                    command,
                    env={**os.environ, **self._env},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=log,
                )
            except OSError as error:
                raise ReachError(f"{command[0]} cannot be started: {error.strerror}.") from error
            cleanup.enter_context(process)
            cleanup.callback(_stop, process)
            self.url = _await_url(process, log)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


def _find_binary() -> str:
    """The wheel's own comes before any on the PATH, which may be of another version."""
    schemes = [sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")]
    installed = os.pathsep.join(sysconfig.get_path("scripts", scheme) for scheme in schemes)
    binary = os.environ.get("REACH_BIN") or shutil.which("reach", path=installed) or shutil.which("reach")
    if not binary:
        raise ReachError("There is no `reach` program. Install agent-reach-gateway, or name the program in REACH_BIN.")
    return binary


def _await_url(process: subprocess.Popen[bytes], log: IO[bytes]) -> str:
    assert process.stdout
    watchdog = threading.Timer(START_SECONDS, process.kill)
    watchdog.start()
    try:
        line = process.stdout.readline()
    finally:
        watchdog.cancel()
    try:
        announced = json.loads(line)
        listen, url = str(announced["listen"]), str(announced["url"])
    except (ValueError, KeyError, TypeError):
        _stop(process)
        log.seek(0)
        output = (line + process.stdout.read() + log.read()).decode(errors="replace").strip()
        raise ReachError(f"The gateway did not start.\n{output}") from None
    # The announced URL may be a `public_url`, which leads to a proxy and not to this process.
    local = listen.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")
    return f"https://{local}" if url in (f"https://{listen}", f"https://{local}") else f"http://{local}"


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
