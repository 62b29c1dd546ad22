"""The public port in front of a scripted SuperLink: its limits, and what a repeated request gets."""

import asyncio
import base64
import ssl
from datetime import UTC, datetime

import httpx
import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_ssh_private_key

import hero_flwr
from hero_flwr.deployment import credentials, gateway, relay

MESSAGE = b"a" * 64


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """`serve(test)` runs `test(post, port, calls)`. The SuperLink has one message, and numbers its other answers."""
    kits = hero_flwr.deploy.init(tmp_path / "kits", server="127.0.0.1:1", sites=1)
    private, calls = (kits / "site-0" / "node.key").read_bytes(), []
    key, now = credentials.key_header(credentials.public_key(private)), datetime.now(UTC).isoformat()
    signature = load_ssh_private_key(private, None).sign(now.encode(), ec.ECDSA(hashes.SHA256()))
    signed = {"flwr-public-key": key, "flwr-timestamp": now, "flwr-signature": base64.b64encode(signature)}
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(kits / "server" / "server.crt", kits / "server" / "server.key")
    monkeypatch.setattr(gateway, "HOLD_SECONDS", 0.01)
    monkeypatch.setattr(gateway, "POLL_SECONDS", 0.01)

    def superlink(request):
        calls.append(call := request.url.path.rpartition("/")[2])
        content = MESSAGE * (calls.count(call) == 1) if call == "pull-messages" else b"%d" % len(calls)
        return httpx.Response(200, content=content)

    async def served(test):
        inner = httpx.AsyncClient(base_url="https://superlink", transport=httpx.MockTransport(superlink))
        door = gateway.Gateway(context, inner, {key: 0}, {})
        server = await asyncio.start_server(door.handle, "127.0.0.1", 0)
        port, trust = server.sockets[0].getsockname()[1], ssl.create_default_context(cafile=kits / "site-0" / "ca.crt")

        async def post(call, body=b"", **headers):
            async with httpx.AsyncClient(verify=trust, trust_env=False) as client:
                return await client.post(
                    f"https://127.0.0.1:{port}/v1/fleet/{call}", content=body, headers=signed | headers
                )

        await test(post, port, calls)
        server.close()
        await door.close()

    return lambda test: asyncio.run(asyncio.wait_for(served(test), 60))


def test_a_message_is_given_again_until_it_is_confirmed_and_only_to_its_site(serve):
    async def test(post, port, calls):
        assert [(await post("pull-messages")).content for _ in range(2)] == [MESSAGE] * 2
        assert (await post("pull-messages", **{"flwr-signature": "AAAA"})).status_code == 401
        await post("confirm-message-received", b"b" * 64)
        assert (await post("pull-messages")).content == MESSAGE
        await post("confirm-message-received", b"\x1a@" + MESSAGE)
        assert (await post("pull-messages")).content == b""

    serve(test)


def test_a_reply_that_is_announced_twice_reaches_the_superlink_once(serve):
    async def test(post, port, calls):
        answers = [(await post("push-messages", body)).content for body in (b"one", b"one", b"two")]
        assert (answers, calls) == ([b"1", b"1", b"2"], ["push-messages"] * 2)

    serve(test)


def test_silent_strangers_are_dropped_and_cannot_keep_a_site_out(serve, monkeypatch):
    monkeypatch.setattr(relay, "MAX_STRANGERS", 3)
    monkeypatch.setattr(relay, "STRANGER_SECONDS", 2)

    async def test(post, port, calls):
        strangers = [await asyncio.open_connection("127.0.0.1", port) for _ in range(5)]
        assert (await post("get-run")).status_code == 200
        assert [reader.at_eof() for reader, _ in strangers[:3]] == [True] * 3
        assert [await reader.read() for reader, _ in strangers] == [b""] * 5

    serve(test)


def test_a_body_past_the_limit_is_not_passed_on(serve, monkeypatch):
    monkeypatch.setattr(gateway, "MAX_BODY", 100)

    async def test(post, port, calls):
        assert ((await post("push-object", b"x" * 101)).status_code, calls) == (413, [])

    serve(test)
