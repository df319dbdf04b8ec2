"""An upstream that answers nobody until a whole crowd is waiting."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from bench.calls import ORDER
from bench.server import HOST

REPLY = (
    f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(ORDER)}\r\nConnection: close\r\n\r\n"
    f"{ORDER}"
).encode()


class SlowUpstream:
    def __init__(self, crowd: int) -> None:
        self._crowd = crowd
        self._waiting: list[asyncio.StreamReader] = []
        self._released = asyncio.Event()
        self.waited_at_once = 0

    @asynccontextmanager
    async def listen(self) -> AsyncIterator[int]:
        """Serves for the length of the block, on the port that it gives."""
        async with await asyncio.start_server(self._answer, HOST, 0, backlog=self._crowd) as server:
            try:
                yield server.sockets[0].getsockname()[1]
            finally:
                self.release()

    def release(self) -> None:
        """Answers those that wait, and from now on everybody at once."""
        if not self._released.is_set():
            # A request that was given up and sent again must not count twice.
            self.waited_at_once = sum(not reader.at_eof() for reader in self._waiting)
            self._released.set()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A request that breaks off shows in the reply that its caller gets.
        with suppress(OSError, EOFError):
            await reader.readuntil(b"\r\n\r\n")
            self._waiting.append(reader)
            if len(self._waiting) == self._crowd:
                self.release()
            await self._released.wait()
            writer.write(REPLY)
        writer.close()
