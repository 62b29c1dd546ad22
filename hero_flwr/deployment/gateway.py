"""The one port that sites reach. It counts their bytes, and keeps the rest of the SuperLink to itself.

A SuperLink serves its Control API, which runs submitted code on every site and asks for no credentials, on
the same port as the API that SuperNodes use. So the SuperLink listens on loopback, and this passes on only
Fleet requests that carry a site's key. The SuperLink still checks each request's signature.

TLS is driven by hand over memory buffers, because that is where the bytes of the TCP stream can be counted.
"""

import asyncio
import json
import re
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import h11
import httpx

MAX_BODY = 32 << 20
"""Flower cuts arrays into pieces of 5 MiB."""
MAX_CONNECTIONS = 4096
STRANGER_SECONDS, IDLE_SECONDS = 10, 300
HOLD_SECONDS, POLL_SECONDS = 8, 0.25
CHECK_PATH = "/hero/check"
_FLEET = re.compile(rb"/v1/fleet/[a-z-]+")
_PER_HOP = (b"host", b"connection", b"keep-alive", b"content-length", b"transfer-encoding", b"upgrade", b"expect")
Response = tuple[int, list[tuple[bytes, bytes]], bytes]


@dataclass
class _Connection:
    """A TLS connection. Its bytes are held back until a signed request shows whose they are."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    context: ssl.SSLContext
    counts: dict[str, int] = field(default_factory=lambda: {"up": 0, "down": 0})
    known: bool = False

    def __post_init__(self) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = self.context.wrap_bio(self._incoming, self._outgoing, server_side=True)

    def belongs_to(self, counts: dict[str, int]) -> None:
        if not self.known:
            for direction, held in self.counts.items():
                counts[direction] += held
        self.counts, self.known = counts, True

    async def read(self) -> bytes:
        return bytes(await self._drive(lambda: self._tls.read(1 << 20)))

    async def write(self, data: bytes) -> None:
        await self._drive(lambda: self._tls.write(data))

    async def _drive(self, operation: Callable[[], Any]) -> Any:
        while True:
            try:
                return operation()
            except ssl.SSLWantReadError:
                pass
            finally:
                if encrypted := self._outgoing.read():
                    self.counts["down"] += len(encrypted)
                    self.writer.write(encrypted)
                    await self.writer.drain()
            received = await asyncio.wait_for(
                self.reader.read(1 << 20), IDLE_SECONDS if self.known else STRANGER_SECONDS
            )
            if not received:
                raise ConnectionResetError
            self.counts["up"] += len(received)
            self._incoming.write(received)


class Gateway:
    """`clients` maps the key header of each site to its number; `counts[number]` are its bytes so far."""

    def __init__(
        self,
        context: ssl.SSLContext,
        superlink: httpx.AsyncClient,
        clients: Mapping[bytes, int],
        about: Mapping[str, Any],
    ) -> None:
        self._context, self._superlink, self._clients, self._about = context, superlink, clients, about
        self.counts = [{"up": 0, "down": 0} for _ in clients]
        self._open = 0

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection, parser = _Connection(reader, writer, self._context), h11.Connection(h11.SERVER)
        self._open += 1
        try:
            with suppress(OSError, h11.ProtocolError, asyncio.CancelledError):
                while self._open <= MAX_CONNECTIONS and await self._serve_request(connection, parser):
                    parser.start_next_cycle()
        finally:
            self._open -= 1
            writer.close()

    async def _serve_request(self, connection: _Connection, parser: h11.Connection) -> bool:
        """Returns whether the connection can take another request."""

        async def next_event() -> Any:
            while (event := parser.next_event()) is h11.NEED_DATA:
                parser.receive_data(await connection.read())
            return event

        async with asyncio.timeout(None if connection.known else STRANGER_SECONDS):
            request = await next_event()
        if not isinstance(request, h11.Request):
            return False
        headers = dict(request.headers)
        client = self._clients.get(headers.get(b"flwr-public-key", b""))
        response = self._answer_at_once(request, headers, client)
        if response is None and client is not None:
            body = bytearray()
            while isinstance(event := await next_event(), h11.Data):
                body += event.data
            response = await self._forward(request, bytes(body), connection.reader)
            if response[0] == 200:
                connection.belongs_to(self.counts[client])
        assert response
        status, fields, content = response
        if parser.their_state is not h11.DONE:  # the request was not read to its end, so no other can follow it
            fields = [*fields, (b"connection", b"close")]
        head = h11.Response(status_code=status, headers=[*fields, (b"content-length", b"%d" % len(content))])
        await connection.write(
            b"".join(parser.send(part) or b"" for part in (head, h11.Data(content), h11.EndOfMessage()))
        )
        return parser.our_state is parser.their_state is h11.DONE

    def _answer_at_once(
        self, request: h11.Request, headers: Mapping[bytes, bytes], client: int | None
    ) -> Response | None:
        """The response to a request that is not passed on. Its body is never read."""
        if client is None:
            return 401, [], b"This key is not registered."
        if request.target == CHECK_PATH.encode():
            return 200, [], json.dumps({**self._about, "client": client, "time": time.time()}).encode()
        if request.method != b"POST" or not _FLEET.fullmatch(request.target):
            return 404, [], b"Only the Fleet API is served here."
        if b"transfer-encoding" in headers or int(headers.get(b"content-length", 0)) > MAX_BODY:
            return 413, [], b"The request must state a length of at most %d bytes." % MAX_BODY
        return None

    async def _forward(self, request: h11.Request, body: bytes, reader: asyncio.StreamReader) -> Response:
        """A SuperNode sleeps 3 s whenever it finds no message, so an empty answer to that question is held back."""
        headers = [(name, value) for name, value in request.headers if name not in _PER_HOP]
        deadline = time.monotonic() + HOLD_SECONDS * (request.target == b"/v1/fleet/pull-messages")
        try:
            while True:
                async with self._superlink.stream(
                    "POST", request.target.decode(), content=body, headers=headers
                ) as reply:
                    content = b"".join([part async for part in reply.aiter_raw()])
                waiting = reply.status_code == 200 and not content and time.monotonic() < deadline
                if waiting:
                    await asyncio.sleep(POLL_SECONDS)
                if not waiting or reader.at_eof():
                    return (
                        reply.status_code,
                        [item for item in reply.headers.raw if item[0].lower() not in _PER_HOP],
                        content,
                    )
        except httpx.HTTPError:
            return 503, [], b"The SuperLink does not answer."
