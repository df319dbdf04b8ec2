"""Loads a server with wrk, and measures what that costs it."""

import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from bench import programs
from bench.calls import SERIAL, Call
from bench.run import Failure
from bench.server import HOST, Server

CONNECTIONS = 32
# The gateway indexes its log once a second. That work belongs to the calls, though they have been answered.
SETTLE_SECONDS = 1.5


@dataclass(frozen=True)
class Load:
    calls: int
    per_second: float
    median_us: float


@dataclass(frozen=True)
class Cost:
    cpu_us: float
    per_second: float


def send(server: Server, call: Call, seconds: int, connections: int = CONNECTIONS, most: int = 0) -> Load:
    """Sends `call` as fast as it is answered, for `seconds` or until `most` replies have come."""
    script = Path(__file__).with_suffix(".lua")
    command = [programs.find("wrk"), "--threads=1", f"--connections={connections}", f"--duration={seconds}"]
    command += ["--timeout=30", f"--script={script}", f"http://{HOST}:{server.port}"]
    command += ["--", call.request, SERIAL, str(most), call.wanted, *call.unwanted]
    printed = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as wrk:
        try:
            for line in wrk.stdout or ():
                word, _, rest = line.rstrip("\n").partition("\t")
                printed[word] = rest
                if word == "stopped":
                    wrk.send_signal(signal.SIGINT)
        except BaseException:
            wrk.kill()
            raise
    if "result" not in printed:
        raise Failure(f"wrk ended with status {wrk.returncode} and no result")
    accepted, rejected, broken, duration_us, median_us = map(float, printed["result"].split())
    if rejected:
        raise Failure(f"a reply is not what was asked for: {printed['example']}")
    if broken or not accepted:
        raise Failure(f"a load had {broken:.0f} socket errors or time-outs, and {accepted:.0f} replies")
    return Load(int(accepted), accepted * 1e6 / duration_us, median_us)


def cost(server: Server, call: Call, seconds: int, connections: int = CONNECTIONS, most: int = 0) -> Cost:
    """The CPU time per call of a server that was at rest."""
    before = server.cpu_seconds()
    load = send(server, call, seconds, connections, most)
    settle()
    return Cost((server.cpu_seconds() - before) * 1e6 / load.calls, load.per_second)


def warm_up(server: Server, call: Call) -> None:
    """Keeps first connections and whatever is set up on first use out of the figures."""
    send(server, call, seconds=1, most=1000)


def settle() -> None:
    time.sleep(SETTLE_SECONDS)
