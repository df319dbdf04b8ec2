"""Whether the gateway stays within its memory, and goes on answering, at each of its limits and far past it."""

import os
import shutil
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from bench.limits import loads, setting
from bench.limits.table import LIMITS, Limit, Trial
from bench.report import Section, Target, all_of, under_mib
from bench.run import Failure, Run, allow_open_files, progress
from bench.server import Server

CAP_MIB = 1024
CROWD = 8
LONGEST_WAIT_SECONDS = 1
OPEN_FILES = 20_000

# Beside others, a large call may be refused for want of memory.
REFUSALS = ("503", "OVERLOADED")


@dataclass
class Round:
    """What was seen while some clients made one trial at once."""

    answers: Counter[str] = field(default_factory=Counter)
    peak_mib: float = 0
    was_killed: bool = False
    worst_wait: float = 0
    small_answers: Counter[str] = field(default_factory=Counter)
    wrong_answers: int = 0

    def outcome(self) -> str:
        if self.was_killed:
            return "**killed**"
        words = ", ".join(word if count == 1 else f"{count} × {word}" for word, count in self.answers.items())
        return f"**{words}**" if self.wrong_answers else words


def measure(run: Run) -> Section:
    chosen = [limit for limit in LIMITS if run.only.lower() in limit.name.lower()]
    if not chosen:
        raise Failure(f"--only: no limit has {run.only!r} in its name")
    allow_open_files(OPEN_FILES, "limits")
    figures = [["Limit", "Size", "Alone", "Eight at once", "Peak alone", "Peak with eight", "Small call's worst wait"]]
    rounds: list[Round] = []
    with setting.upstream() as upstream:
        for number, limit in enumerate(chosen, 1):
            for side, trial in (("under", limit.under), ("over", limit.over)):
                alone, crowded = _try(run, upstream, limit, trial)
                wait = max(alone.worst_wait, crowded.worst_wait)
                peaks = [f"{each.peak_mib:.0f} MiB" for each in (alone, crowded)]
                row = [f"{limit.name}, {side}", f"{trial.size:,}", alone.outcome(), crowded.outcome(), *peaks]
                figures.append([*row, f"{wait:.2f} s"])
                rounds += [alone, crowded]
                progress(f"limits {number}/{len(chosen)}: {'; '.join(figures[-1])}")
    method = (
        f"Each row has a new gateway with default limits, which is killed if it reaches {CAP_MIB:,} MiB. "
        "Beside each load, one client makes small reads and writes in turn. A wrong answer is bold."
    )
    return Section("Limits", method, figures, _targets(rounds))


def _targets(rounds: list[Round]) -> list[Target]:
    small = sum((each.small_answers for each in rounds), Counter[str]())
    large = sum(each.answers.total() for each in rounds)
    wait = max(each.worst_wait for each in rounds)
    return [
        all_of("Loads that the gateway outlived", sum(not each.was_killed for each in rounds), len(rounds)),
        under_mib("Peak memory", max(each.peak_mib for each in rounds), CAP_MIB),
        all_of("Large calls answered rightly", large - sum(each.wrong_answers for each in rounds), large),
        all_of("Small calls that succeeded", small["success"], small.total()),
        Target("A small call's worst wait", f"{wait:.2f} s", "within 1 s", wait <= LONGEST_WAIT_SECONDS),
    ]


def _try(run: Run, upstream: int, limit: Limit, trial: Trial) -> tuple[Round, Round]:
    """The rounds of one client and of a crowd."""
    project = setting.project(run.folder / "reach", upstream)
    with project.start(run.reach, **setting.SETTINGS) as gateway:
        rounds = _round(gateway, limit, trial, 1), _round(gateway, limit, trial, CROWD)
    shutil.rmtree(project.folder)
    return rounds


def _round(gateway: Server, limit: Limit, trial: Trial, clients: int) -> Round:
    seen = Round()
    with _watched(gateway, seen), ThreadPoolExecutor(clients) as pool:
        seen.answers.update(pool.map(lambda _: limit.load(gateway.port, trial.size), range(clients)))
    right = trial.answers if clients == 1 else trial.answers + REFUSALS
    seen.wrong_answers = sum(count for word, count in seen.answers.items() if word not in right)
    return seen


@contextmanager
def _watched(gateway: Server, seen: Round) -> Iterator[None]:
    """Keeps the cap and makes small calls for the length of the block."""
    is_over = threading.Event()
    threads = [threading.Thread(target=work, args=(gateway, seen, is_over)) for work in (_keep_cap, _make_small_calls)]
    for thread in threads:
        thread.start()
    try:
        yield
        # Recording the calls takes memory too.
        time.sleep(0.2)
    finally:
        is_over.set()
        for thread in threads:
            thread.join()


def _keep_cap(gateway: Server, seen: Round, is_over: threading.Event) -> None:
    """Does what a control group would, which only root can make. The kernel's own peak shows even a brief excess."""
    with suppress(Failure):
        while seen.peak_mib < CAP_MIB:
            if is_over.wait(0.01):
                return
            seen.peak_mib = gateway.peak_mib()
        os.kill(gateway.pid, signal.SIGKILL)
    seen.was_killed = True


def _make_small_calls(gateway: Server, seen: Round, is_over: threading.Event) -> None:
    while not is_over.wait(0.02):
        for tool in ("api__read", "api__write"):
            began = time.monotonic()
            seen.small_answers[loads.small_call(gateway.port, tool)] += 1
            seen.worst_wait = max(seen.worst_wait, time.monotonic() - began)
