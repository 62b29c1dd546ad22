"""The public port's TCP connections: how many there are, how long they may idle, and the bytes that they carry.

The bytes are passed on unread, to the web server behind the port.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

MAX_CONNECTIONS, MAX_STRANGERS = 4096, 256
"""In all, and of those that have sent no signed request yet. A new stranger displaces the oldest."""
STRANGER_SECONDS, IDLE_SECONDS = 10, 300


@dataclass(eq=False)
class Connection:
    """Its bytes are held back until a signed request shows whose they are."""

    outer: asyncio.StreamWriter
    counts: dict[str, int] = field(default_factory=lambda: {"up": 0, "down": 0})
    key: str | None = None
    deadline: float = field(default_factory=lambda: time.monotonic() + STRANGER_SECONDS)

    def belongs_to(self, key: str, counts: dict[str, int]) -> None:
        if self.key is None:
            for direction, held in self.counts.items():
                counts[direction] += held
        self.key, self.counts, self.deadline = key, counts, time.monotonic() + IDLE_SECONDS

    async def copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, direction: str) -> None:
        with suppress(OSError):
            while data := await reader.read(1 << 20):
                self.counts[direction] += len(data)
                self.deadline = time.monotonic() + IDLE_SECONDS if self.key else self.deadline
                writer.write(data)
                await writer.drain()


class Relay:
    def __init__(self) -> None:
        self.by_port: dict[int, Connection] = {}
        """Under the port from which the web server sees each come."""
        self._open: dict[Connection, None] = {}

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, port: int) -> None:
        """Join a connection to the loopback `port`, until either side ends it or its time is up."""
        strangers = [other for other in self._open if other.key is None]
        if len(strangers) >= MAX_STRANGERS:
            del self._open[strangers[0]]
            strangers[0].outer.transport.abort()
        if len(self._open) >= MAX_CONNECTIONS:
            return writer.transport.abort()
        connection = Connection(writer)
        self._open[connection] = None
        try:
            with suppress(OSError, asyncio.CancelledError):
                await self._join(connection, reader, *await asyncio.open_connection("127.0.0.1", port, limit=1 << 20))
        finally:
            self._open.pop(connection, None)
            writer.close()
            asyncio.get_running_loop().call_later(STRANGER_SECONDS, writer.transport.abort)

    async def _join(
        self,
        connection: Connection,
        outer: asyncio.StreamReader,
        reader: asyncio.StreamReader,
        inner: asyncio.StreamWriter,
    ) -> None:
        port = inner.get_extra_info("sockname")[1]
        self.by_port[port] = connection
        copies = [
            asyncio.create_task(connection.copy(outer, inner, "up")),
            asyncio.create_task(connection.copy(reader, connection.outer, "down")),
        ]
        try:
            while not any(copy.done() for copy in copies) and (left := connection.deadline - time.monotonic()) > 0:
                await asyncio.wait(copies, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for copy in copies:
                copy.cancel()
            del self.by_port[port]
            inner.transport.abort()
