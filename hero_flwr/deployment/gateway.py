"""What sites reach. It passes on their Fleet requests, and keeps the rest of the SuperLink to itself.

A SuperLink serves its Control API, which runs submitted code and asks for no credentials, on the same port as the API
that sites use. So it listens on loopback. uvicorn speaks TLS and HTTP, and `relay.py` limits and counts connections.

The SuperLink hands out a message once, and takes a reply once. A site whose connection was cut cannot know whether
its request got through, so the gateway gives a repeated request the same answer.
"""

import asyncio
import json
import re
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx
import uvicorn
from starlette import responses
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from hero_flwr.deployment.kits import CHECK_PATH
from hero_flwr.deployment.relay import IDLE_SECONDS, MAX_CONNECTIONS, Relay
from hero_flwr.flower_internals.fleet import is_signed

MAX_BODY = 32 << 20
"""Flower cuts arrays into pieces of 5 MiB."""
MAX_HEAD = 16 << 10
HOLD_SECONDS, POLL_SECONDS = 8, 1
_FLEET = re.compile(rb"/v1/fleet/([a-z-]+)")
_PASSED = (b"flwr-", b"content-type", b"accept")
Response = tuple[int, list[tuple[bytes, bytes]], bytes]
_CLOSE = [(b"connection", b"close")]
_NO_MESSAGE: Response = (200, [(b"content-type", b"application/protobuf")], b"")


@dataclass
class _Site:
    last_contact: float | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    asked: int = 0
    """How often it has asked for a message. Only its latest request may take one."""
    unconfirmed: Response | None = None
    """The message that it was given last, until it confirms that it has it."""
    announced: tuple[bytes, Response] | None = None
    """The reply that it announced last, and the answer to that."""


class _WebServer(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()


class Gateway:
    """`clients` maps the key header of each site to its number; `counts[number]` are its bytes so far."""

    def __init__(
        self,
        context: ssl.SSLContext,
        superlink: httpx.AsyncClient,
        clients: Mapping[bytes, int],
        about: Mapping[str, Any],
    ) -> None:
        self._superlink, self._about, self._relay, self._news = superlink, about, Relay(), asyncio.Event()
        self.counts: list[dict[str, int]] = []
        self._sites: list[_Site] = []
        self.admit(clients)
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            http="h11",
            ws="none",
            lifespan="off",
            ssl_context_factory=lambda *_: context,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_keep_alive=IDLE_SECONDS,
            h11_max_incomplete_event_size=MAX_HEAD,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            access_log=False,
            log_config=None,
            log_level="error",
        )
        self._server, self._port = _WebServer(config), 0
        self._serving: asyncio.Task[None] | None = None

    def admit(self, clients: Mapping[bytes, int]) -> None:
        """From now on, only these keys."""
        self._clients = dict(clients)
        for _ in range(len(self.counts), max(clients.values(), default=-1) + 1):
            self.counts.append({"up": 0, "down": 0})
            self._sites.append(_Site())

    @property
    def last_contacts(self) -> list[float | None]:
        return [site.last_contact for site in self._sites]

    def announce(self) -> None:
        """There are new messages, so the sites that are waiting for one need not wait for the next poll."""
        self._news.set()
        self._news = asyncio.Event()

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._serving is None:
            inner = socket.create_server(("127.0.0.1", 0))
            inner.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._port, self._serving = inner.getsockname()[1], asyncio.create_task(self._server.serve([inner]))
        await self._relay.carry(reader, writer, self._port)

    async def close(self) -> None:
        self._server.should_exit = self._server.force_exit = True
        self.announce()
        if self._serving:
            await self._serving

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect, asyncio.CancelledError):
            status, headers, content = await self._respond(Request(scope, receive))
            response = responses.Response(content, status)
            response.raw_headers += headers
            await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        """A body is read only once its request has shown a site's signature."""
        key, path = request.headers.get("flwr-public-key", ""), request.scope["raw_path"]
        client, connection = self._clients.get(key.encode()), self._relay.by_port.get(request.scope["client"][1])
        if client is None or connection is None:
            return 401, _CLOSE, b"This key is not registered, or has been revoked."
        if path == CHECK_PATH.encode():
            return 200, _CLOSE, json.dumps({**self._about, "client": client, "time": time.time()}).encode()
        if request.method != "POST" or not (call := _FLEET.fullmatch(path)):
            return 404, _CLOSE, b"Only the Fleet API is served here."
        if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > MAX_BODY:
            return 413, _CLOSE, b"The request must state a length of at most %d bytes." % MAX_BODY
        if connection.key != key and not is_signed(request.headers):
            return 401, _CLOSE, b"The request is not signed, or the site's clock is wrong."
        connection.belongs_to(key, self.counts[client])
        site = self._sites[client]
        site.last_contact = time.time()
        body = await request.body()
        if call[1] == b"pull-messages":
            return await self._next_message(site, request, body, key)
        if call[1] == b"push-messages":
            async with site.lock:
                if site.announced is None or site.announced[0] != body or site.announced[1][0] != 200:
                    site.announced = body, await self._forward(request, body)
                return site.announced[1]
        status, _, content = response = await self._forward(request, body)
        if site.unconfirmed and _settles(call[1], body, status, content, site.unconfirmed[2]):
            site.unconfirmed = None
        return response

    async def _next_message(self, site: _Site, request: Request, body: bytes, key: str) -> Response:
        """An empty answer is held back, since a SuperNode sleeps for 3 s after one."""
        site.asked += 1
        turn, deadline = site.asked, time.monotonic() + HOLD_SECONDS
        while time.monotonic() < deadline and key.encode() in self._clients and not self._server.should_exit:
            news = self._news
            async with site.lock:
                if site.unconfirmed or turn != site.asked:
                    break
                status, _, content = response = await self._forward(request, body)
                if status != 200:
                    return response
                if content:
                    site.unconfirmed = response
                    break
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), POLL_SECONDS)
        return site.unconfirmed if site.unconfirmed and key.encode() in self._clients else _NO_MESSAGE

    async def _forward(self, request: Request, body: bytes) -> Response:
        headers = [item for item in request.headers.raw if item[0].startswith(_PASSED)]
        try:
            reply = await self._superlink.post(request.scope["path"], content=body, headers=headers)
        except httpx.HTTPError:
            return 503, [], b"The SuperLink does not answer."
        return reply.status_code, [item for item in reply.headers.raw if item[0].startswith(_PASSED)], reply.content


def _settles(call: bytes, body: bytes, status: int, content: bytes, message: bytes) -> bool:
    """Whether the site now has the message, or can no longer get it: its session, its run or its content is gone."""
    if status != 200:
        return status == 403
    names_it = any(name in message for name in re.findall(rb"[0-9a-f]{64}$", body[-100:]))
    is_gone = call == b"pull-object" and not content
    return call == b"activate-node" or (names_it and (call == b"confirm-message-received" or is_gone))
