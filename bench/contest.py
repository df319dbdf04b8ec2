"""Loads several servers in turn, round after round, so that a machine whose speed drifts affects all alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median

from bench import calls, load
from bench.report import ratio
from bench.run import Run, progress
from bench.server import Server

HEADING = ["", "CPU per call", "× nginx", "Calls a second", "Latency", "Idle memory", "Peak memory"]


@dataclass
class Contender:
    """A server, and the call for its port. Each list has a figure for each round."""

    name: str
    server: Server
    call: Callable[[int], calls.Call]
    connections: int = load.CONNECTIONS
    idle_mib: float = 0
    peak_mib: float = 0
    cpu_us: list[float] = field(default_factory=list)
    per_second: list[float] = field(default_factory=list)
    latency_us: list[float] = field(default_factory=list)

    def row(self, bare: "Contender") -> list[str]:
        return [
            self.name,
            f"{median(self.cpu_us):,.0f} µs",
            f"{ratio(self.cpu_us, bare.cpu_us):.1f}",
            f"{median(self.per_second):,.0f}",
            f"{median(self.latency_us):,.0f} µs",
            f"{self.idle_mib:.0f} MiB",
            f"{self.peak_mib:.0f} MiB",
        ]


def compete(run: Run, contenders: Sequence[Contender]) -> None:
    load.settle()
    for each in contenders:
        each.idle_mib = each.server.resident_mib()
        progress(f"warming up {each.name}")
        load.warm_up(each.server, each.call(each.server.port))
    for number in range(1, run.rounds + 1):
        for each in contenders:
            latency = load.send(each.server, each.call(each.server.port), seconds=1, connections=1).median_us
            load.settle()
            cost = load.cost(each.server, each.call(each.server.port), run.seconds, each.connections)
            each.latency_us.append(latency)
            each.cpu_us.append(cost.cpu_us)
            each.per_second.append(cost.per_second)
            each.peak_mib = each.server.peak_mib()
            progress(
                f"{number}/{run.rounds}: {each.name}: {cost.cpu_us:,.1f} µs of CPU, "
                f"{cost.per_second:,.0f} a second, latency {latency:,.0f} µs"
            )


def method(run: Run) -> str:
    return (
        f"Medians of {run.rounds} × {run.seconds} s at {load.CONNECTIONS} connections; latency is the median on one. "
        "A multiple is the median of the rounds' own."
    )
