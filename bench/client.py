"""Just enough of an HTTP client for the loads that wrk cannot make: those that are paced, mixed or sent once."""

import asyncio
import itertools
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from bench.calls import Call
from bench.run import Failure
from bench.server import HOST

REPLY_SECONDS = 90

_serials = itertools.count(1)


@dataclass(frozen=True)
class Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, call: Call) -> str:
        """The body of the reply, which has been checked."""
        try:
            self.writer.write(call.numbered(next(_serials)))
            status, body = await asyncio.wait_for(self._reply(), REPLY_SECONDS)
        except (OSError, EOFError, asyncio.TimeoutError) as error:
            raise Failure(f"a call got no reply: {error!r}") from None
        if not call.accepts(status, body):
            raise Failure(f"a reply is not what was asked for: {status} {body[:600]}")
        return body

    async def _reply(self) -> tuple[int, str]:
        head = await self.reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"\r\ncontent-length: *(\d+)", head, re.IGNORECASE)
        if length is None:
            raise Failure(f"a reply has no length: {head!r}")
        body = await self.reader.readexactly(int(length[1]))
        return int(head.split()[1]), body.decode(errors="replace")


@asynccontextmanager
async def connect(port: int) -> AsyncIterator[Connection]:
    try:
        reader, writer = await asyncio.open_connection(HOST, port)
    except OSError as error:
        raise Failure(f"a connection failed: {error}") from None
    try:
        yield Connection(reader, writer)
    finally:
        writer.close()
