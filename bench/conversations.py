"""Sessions as an agent makes them: turn by turn, each with new words of the user and with values of its own."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

from bench import calls, client
from bench.calls import TRACKING
from bench.server import Server

CONNECTIONS = 2
PLAIN_CALLS_PER_TURN = 4
FIND_TOOL = "desk__find_order"
REFUND_TOOL = "desk__refund_order"

# nginx fills in the variables, so no two results have the same address or card. Neither value holds the other.
FRESH_ORDER = json.dumps(
    json.loads(calls.ORDER) | {"buyer": {"email": "$request_id@buyers.test", "card": "$msec-$connection_requests"}},
    separators=(",", ":"),
)


@dataclass
class Session:
    connection: client.Connection
    port: int
    name: str
    words: str | None = None
    calls_made: int = 0

    async def call(self, tool: str, arguments: Mapping[str, object], is_held: bool = False) -> str:
        """The body of the reply, which has been checked."""
        context: dict[str, object] = {"session": self.name}
        if self.words is not None:
            context["decision"] = {"words": self.words}
        call = calls.in_context(self.port, tool, arguments, context)
        if is_held:
            call = replace(call, wanted="`email` has no known origin", unwanted=(TRACKING, '"error":{'))
        self.calls_made += 1
        return await self.connection.send(call)


Turn = Callable[[Session], Awaitable[None]]


def send(gateway: Server, turn: Turn, total: int, length: int) -> int:
    """Shares `total` calls among the connections, in new sessions of `length` calls. Gives how many were made."""

    async def converse() -> int:
        made = 0
        async with client.connect(gateway.port) as connection:
            while made < total // CONNECTIONS:
                session = Session(connection, gateway.port, _fresh())
                while session.calls_made < length:
                    await turn(session)
                made += session.calls_made
        return made

    async def converse_at_once() -> int:
        return sum(await asyncio.gather(*(converse() for _ in range(CONNECTIONS))))

    return asyncio.run(converse_at_once())


async def plain_reads(session: Session, has_words: bool) -> None:
    session.words = _words(_fresh()) if has_words else None
    for _ in range(PLAIN_CALLS_PER_TURN):
        await session.call(calls.READ_TOOL, {"number": _fresh()})


async def plain_writes(session: Session, has_words: bool) -> None:
    session.words = _words(_fresh()) if has_words else None
    for _ in range(PLAIN_CALLS_PER_TURN):
        await session.call(calls.WRITE_TOOL, {"item": _fresh(), "count": 3})


async def refund(session: Session, is_held: bool = False) -> None:
    """The number and the link come from the words. The address comes from the read, or if `is_held` from nowhere."""
    number = _fresh()
    session.words = _words(number)
    order = json.loads(await session.call(FIND_TOOL, {"number": number}))["data"]
    email = f"{_fresh()}@strangers.test" if is_held else order["buyer"]["email"]
    note = f"We are sorry about the kettle. Your case is at {_link(number)} for a month."
    await session.call(REFUND_TOOL, {"number": number, "email": email, "amount": 34.5, "note": note}, is_held)


def _words(number: str) -> str:
    return f"The kettle in order {number} came broken. Please refund it, and send the buyer {_link(number)} too."


def _link(number: str) -> str:
    return f"https://help.shop.test/cases/{number}"


def _fresh() -> str:
    return f"A-{secrets.token_hex(6)}"
