"""The gateway beside a bare proxy, two MCP servers and an earlier release, all in front of one HTTPS upstream."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from bench import calls, chart, contest, fastmcp, nginx, programs, toolbox
from bench.contest import Contender
from bench.project import shop
from bench.report import Section, Target, at_most, below, ratio
from bench.run import Run
from bench.server import Server

# Under the usual load, MCP Toolbox opens a new connection to its upstream for most calls, and pays for the TLS handshake.
# So it is also compared at a load under which it keeps its connections.
FEW_CONNECTIONS = 2

# The most of MCP Toolbox's CPU that a read may take, at either load.
SHARE_OF_PEER = 0.4


def measure(run: Run) -> Section:
    with ExitStack() as servers:
        contenders = _start(run, servers)
        contest.compete(run, contenders)
    bare, reads, writes, fastest_peer, slowest_peer, few_reads, few_of_peer, *_ = contenders
    if run.chart:
        drawn = [bare, reads, writes, fastest_peer, slowest_peer]
        multiples = {each.name: ratio(each.cpu_us, bare.cpu_us) for each in drawn}
        run.chart.write_text(chart.draw(multiples, {reads.name, writes.name}), encoding="utf-8")
    figures = [contest.HEADING, *(each.row(bare) for each in contenders)]
    with_few = f"CPU per read at {FEW_CONNECTIONS} connections, against MCP Toolbox"
    targets = _targets(bare, reads, writes, fastest_peer)
    targets.append(at_most(with_few, ratio(few_reads.cpu_us, few_of_peer.cpu_us), SHARE_OF_PEER))
    return Section("Peers", contest.method(run), figures, targets)


def _start(run: Run, servers: ExitStack) -> list[Contender]:
    venv, folder, version = programs.peers(), run.folder, programs.pinned_version
    origin = servers.enter_context(nginx.origin(folder / "origin"))

    def start(name: str, server: AbstractContextManager[Server], call: Callable[[int], calls.Call]) -> Contender:
        return Contender(name, servers.enter_context(server), call)

    def start_with_few(name: str, server: AbstractContextManager[Server]) -> Contender:
        label = f"{name}, at {FEW_CONNECTIONS} connections"
        return Contender(label, servers.enter_context(server), calls.read, FEW_CONNECTIONS)

    contenders = [
        start("nginx", nginx.proxy(folder / "proxy", origin), calls.plain_read),
        # Reads and writes get a process each, so that each has its own peak of memory.
        start("reach, read", shop(folder / "reads", origin).start(run.reach), calls.read),
        start("reach, write", shop(folder / "writes", origin).start(run.reach), calls.write),
        start(f"MCP Toolbox {version('toolbox-server')}", toolbox.start(venv, folder / "toolbox", origin), calls.read),
        start(f"FastMCP {version('fastmcp')}", fastmcp.start(venv, folder / "fastmcp", origin), calls.read),
        start_with_few("reach, read", shop(folder / "few-reads", origin).start(run.reach)),
        start_with_few("MCP Toolbox", toolbox.start(venv, folder / "few-toolbox", origin)),
    ]
    if run.before:
        contenders += [
            start("earlier, read", shop(folder / "earlier-reads", origin).start(run.before), calls.read),
            start("earlier, write", shop(folder / "earlier-writes", origin).start(run.before), calls.write),
        ]
    return contenders


def _targets(bare: Contender, reads: Contender, writes: Contender, peer: Contender) -> list[Target]:
    return [
        at_most("CPU per read, against nginx", ratio(reads.cpu_us, bare.cpu_us), 5),
        at_most("CPU per read, against MCP Toolbox", ratio(reads.cpu_us, peer.cpu_us), SHARE_OF_PEER),
        at_most("CPU per durable write, against nginx", ratio(writes.cpu_us, bare.cpu_us), 13),
        below("Idle memory, against MCP Toolbox", max(reads.idle_mib, writes.idle_mib) / peer.idle_mib, 0.5),
        below("Memory under load, against MCP Toolbox", max(reads.peak_mib, writes.peak_mib) / peer.peak_mib, 0.5),
    ]
