"""Each limit that is tried, with a load just under it and one far over it."""

from dataclasses import dataclass

from bench.limits import loads
from bench.limits.loads import Load, giving, keyless, posting, reply, request
from bench.limits.payloads import MIB

KIB = 1 << 10


@dataclass(frozen=True)
class Trial:
    """The size that a load is given, and the answers that are right for it."""

    size: int
    answers: tuple[str, ...]


@dataclass(frozen=True)
class Limit:
    name: str
    load: Load
    under: Trial
    over: Trial


def at(size: int, *answers: str) -> Trial:
    return Trial(size, answers or ("success",))


def _numbers(count: int) -> list[int]:
    return list(range(count))


def _texts(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def _riddles(count: int) -> list[str]:
    """Texts on which the pattern of `api__matched` backtracks."""
    return ["a" * 40] * count


REQUEST_BYTES = at(4 * MIB - KIB), at(32 * MIB, "413")
REQUEST_VALUES = at(699_000), at(1_600_000, "413")
REPLY_BYTES = at(16 * MIB - KIB), at(64 * MIB, "TOO_LARGE")
REPLY_VALUES = at(2_799_000), at(6_400_000, "TOO_LARGE")
ASKED = "INVALID_ARGUMENTS"

LIMITS = [
    Limit("Request: bytes of text", request("text"), *REQUEST_BYTES),
    Limit("Request: bytes of rows", request("rows"), *REQUEST_BYTES),
    Limit("Request: values", request("tiny"), *REQUEST_VALUES),
    Limit("Request: values, held", request("tiny", "api__held"), at(699_000, "pending"), REQUEST_VALUES[1]),
    # Repairing that much text may meet the limit on work first.
    Limit(
        "Request: values in a string",
        request("quoted", "api__objects"),
        at(699_000, "success", "TOO_LARGE"),
        REQUEST_VALUES[1],
    ),
    Limit("Request: values over MCP", loads.mcp_request, *REQUEST_VALUES),
    Limit("Request: values over A2A", loads.a2a_request, at(699_000, "success", "200"), REQUEST_VALUES[1]),
    Limit("Request: depth", loads.nested, at(62), at(200_000, "400")),
    Limit("Request: digits", loads.long_number, at(400), at(4_000_000, ASKED)),
    Limit("Request: headers", loads.long_header, at(63 * KIB), at(16 * MIB, "431")),
    Limit("Request: hand-offs", loads.handed_off, at(3), at(1_000_000, "HANDOFF_LIMIT")),
    Limit("Request: upstream's URL", giving("api__read", lambda size: "a" * size), at(59_000), at(4_000_000, ASKED)),
    Limit("Search: query", posting("/v1/search", "query"), at(16 * KIB, "200"), at(4_000_000, "400")),
    Limit("No key: call", keyless("/v1/calls"), at(699_000, "401"), at(16_000_000, "401")),
    Limit("No key: reply URL", keyless("/v1/replies/a/b"), at(699_000, "410"), at(16_000_000, "410")),
    Limit("No key: sign-in", posting("/console/api/session", "key"), at(4000, "401"), at(4_000_000, "413")),
    Limit("No key: connections", loads.silent_connections, at(1_200), at(2_400)),
    Limit("Reply: bytes of text", reply("text"), *REPLY_BYTES),
    Limit("Reply: bytes of rows", reply("rows"), *REPLY_BYTES),
    Limit("Reply: bytes after gzip", reply("gzip"), REPLY_BYTES[0], at(512 * MIB, "TOO_LARGE")),
    Limit("Reply: values", reply("tiny"), *REPLY_VALUES),
    Limit("Reply: values, hidden", reply("tiny", "api__hidden"), *REPLY_VALUES),
    Limit("Reply: values, picked", reply("tiny", "api__picked"), *REPLY_VALUES),
    Limit("Reply: values of a program", reply("tiny", "process__read"), *REPLY_VALUES),
    Limit("Reply: values in an MCP text", reply("quoted", "mcp__read"), *REPLY_VALUES),
    Limit("Reply: SQL rows", loads.sql_rows, at(999), at(1_000_000)),
    Limit("Result: fetched whole", loads.fetched_again, at(63 * KIB), REPLY_BYTES[0]),
    Limit("Result: replayed", loads.replayed, REPLY_VALUES[0], at(6_400_000, "TOO_LARGE", "OUTCOME_UNKNOWN")),
    Limit(
        "Requests and replies: values",
        loads.both_ways,
        at(699_000, "success", "200"),
        at(1_600_000, "413", "TOO_LARGE"),
    ),
    Limit("Plan: steps", loads.many_steps, at(256), at(50_000, ASKED)),
    Limit("Plan: results", loads.large_steps, at(15 * MIB), at(240 * MIB, "TOO_LARGE", "STEP_FAILED")),
    Limit("Plan: references", loads.many_references, at(1), at(2_000, "TOO_LARGE", "STEP_FAILED")),
    Limit("Work: a rule's steps", giving("api__unique", _numbers), at(900), at(50_000, "FORBIDDEN")),
    Limit("Work: a rule's memory", giving("api__squared", _numbers), at(1_200), at(50_000, "FORBIDDEN")),
    Limit("Work: repairs", giving("api__numbers", _texts), at(100_000), at(400_000, "success", "TOO_LARGE")),
    Limit("Work: a pattern", giving("api__matched", _riddles), at(1, ASKED), at(20_000, "TOO_LARGE")),
    Limit("Result: questions", giving("api__objects", _numbers), at(10, ASKED), at(100_000, ASKED, "TOO_LARGE")),
]
