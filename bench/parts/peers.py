"""The gateway beside a bare proxy and two MCP servers, all in front of one upstream."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from statistics import median

from bench import calls, chart, fastmcp, load, nginx, programs, project, toolbox
from bench.report import Section, Target, at_least, at_most, ratio, under_mib
from bench.run import Run, progress
from bench.server import Server

HEADING = ["", "CPU per call", "× nginx", "Calls a second", "Latency", "× nginx", "Idle memory", "Peak memory"]


@dataclass
class Contender:
    """Each list has a figure for each round."""

    name: str
    server: Server
    call: Callable[[int], calls.Call]
    idle_mib: float = 0
    peak_mib: float = 0
    cpu_us: list[float] = field(default_factory=list)
    per_second: list[float] = field(default_factory=list)
    latency_us: list[float] = field(default_factory=list)


def measure(run: Run) -> Section:
    with ExitStack() as servers:
        contenders = _start(run, servers)
        _compete(run, contenders)
    bare, reads, writes, fastest_peer, _ = contenders
    if run.chart:
        multiples = {each.name: ratio(each.cpu_us, bare.cpu_us) for each in contenders}
        run.chart.write_text(chart.draw(multiples, {reads.name, writes.name}), encoding="utf-8")
    method = (
        f"Medians of {run.rounds} × {run.seconds} s at {load.CONNECTIONS} connections; latency is the median on one. "
        "A multiple is the median of the rounds' own."
    )
    figures = [HEADING, *(_row(each, bare) for each in contenders)]
    return Section("Peers", method, figures, _targets(bare, reads, writes, fastest_peer))


def _start(run: Run, servers: ExitStack) -> list[Contender]:
    venv, folder, version = programs.peers(), run.folder, programs.pinned_version
    origin = servers.enter_context(nginx.origin(folder / "origin")).port

    def start(name: str, server: AbstractContextManager[Server], call: Callable[[int], calls.Call]) -> Contender:
        return Contender(name, servers.enter_context(server), call)

    return [
        start("nginx", nginx.proxy(folder / "proxy", origin), calls.plain_read),
        # Reads and writes get a process each, so that each has its own peak of memory.
        start("reach, read", project.shop(folder / "reads", origin).start(run.reach), calls.read),
        start("reach, write", project.shop(folder / "writes", origin).start(run.reach), calls.write),
        start(f"MCP Toolbox {version('toolbox-server')}", toolbox.start(venv, folder / "toolbox", origin), calls.read),
        start(f"FastMCP {version('fastmcp')}", fastmcp.start(venv, folder / "fastmcp", origin), calls.read),
    ]


def _compete(run: Run, contenders: list[Contender]) -> None:
    load.settle()
    for each in contenders:
        each.idle_mib = each.server.resident_mib()
        progress(f"peers: warming up {each.name}")
        load.warm_up(each.server, each.call(each.server.port))
    for number in range(1, run.rounds + 1):
        for each in contenders:
            latency = load.send(each.server, each.call(each.server.port), run.seconds, connections=1).median_us
            load.settle()
            cost = load.cost(each.server, each.call(each.server.port), run.seconds)
            each.latency_us.append(latency)
            each.cpu_us.append(cost.cpu_us)
            each.per_second.append(cost.per_second)
            each.peak_mib = each.server.peak_mib()
            progress(
                f"peers {number}/{run.rounds}: {each.name}: {cost.cpu_us:,.1f} µs of CPU, "
                f"{cost.per_second:,.0f} a second, latency {latency:,.0f} µs"
            )


def _row(each: Contender, bare: Contender) -> list[str]:
    return [
        each.name,
        f"{median(each.cpu_us):,.1f} µs",
        f"{ratio(each.cpu_us, bare.cpu_us):.1f}",
        f"{median(each.per_second):,.0f}",
        f"{median(each.latency_us):,.0f} µs",
        f"{ratio(each.latency_us, bare.latency_us):.1f}",
        f"{each.idle_mib:.1f} MiB",
        f"{each.peak_mib:.1f} MiB",
    ]


def _targets(bare: Contender, reads: Contender, writes: Contender, peer: Contender) -> list[Target]:
    return [
        at_most("CPU per read, against nginx", ratio(reads.cpu_us, bare.cpu_us), 4),
        at_most("CPU per durable write, against nginx", ratio(writes.cpu_us, bare.cpu_us), 7),
        at_least("Reads a second, against MCP Toolbox", ratio(reads.per_second, peer.per_second), 3),
        at_most("Latency of a read, against nginx", ratio(reads.latency_us, bare.latency_us), 1.6),
        under_mib("Memory, idle", max(reads.idle_mib, writes.idle_mib), 30),
        under_mib("Memory under load", max(reads.peak_mib, writes.peak_mib), 60),
    ]
