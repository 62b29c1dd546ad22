"""The server's machine: a SuperLink on loopback, behind the gateway."""

import asyncio
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import httpx

from hero_flwr import files
from hero_flwr.deployment import credentials
from hero_flwr.deployment.gateway import Gateway
from hero_flwr.deployment.kits import ServerKit
from hero_flwr.deployment.processes import Program, free_port
from hero_flwr.deployment.wire import COUNTER_SECONDS, write_counters
from hero_flwr.engine.common.job import versions
from hero_flwr.errors import InputError, RunError
from hero_flwr.flower_internals import Control

START_SECONDS = 180


@contextmanager
def serving(kit: ServerKit) -> Iterator[Program]:
    """The SuperLink keeps nothing on disk: a run's state is in its folder, so a restart loses no round."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(kit.folder / "server.crt", kit.folder / "server.key")
    except ssl.SSLError:
        raise InputError(f"server.crt and server.key in {kit.folder} are not a pair. Copy the kit again.") from None
    with ExitStack() as stack:
        stack.enter_context(files.lock(kit.work / "server.lock", f"The server of {kit.folder} is already running."))
        (kit.work / "superlink.json").unlink(missing_ok=True)
        listener = stack.enter_context(_bind(kit))
        port = free_port()
        arguments = [
            *(
                "--host",
                "127.0.0.1",
                "--port",
                port,
                "--enable-supernode-auth",
                "--disable-runtime-dependency-installation",
            ),
            *("--ssl-ca-certfile", kit.folder / "ca.crt", "--ssl-certfile", kit.folder / "server.crt"),
            *("--ssl-keyfile", kit.folder / "server.key"),
        ]
        superlink = Program("flower-superlink", arguments, kit.work, {"HERO_SERVER_KIT": str(kit.folder)})
        stack.callback(superlink.stop)
        _register_sites(kit, port, superlink)
        stop, ready = threading.Event(), threading.Event()
        thread = threading.Thread(target=lambda: asyncio.run(_run_gateway(kit, port, context, listener, ready, stop)))
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        if not ready.wait(START_SECONDS):
            raise RunError(f"The gateway did not start. Check that {kit.work} can be written.")
        files.write_json(kit.work / "superlink.json", {"port": port})
        stack.callback((kit.work / "superlink.json").unlink, missing_ok=True)
        yield superlink


def control(kit: ServerKit) -> Control:
    """The Control API of the kit's server, which only its own machine can reach."""
    deadline = time.monotonic() + START_SECONDS
    while files.is_locked(kit.work / "server.lock") and time.monotonic() < deadline:
        if (kit.work / "superlink.json").exists():
            return Control(files.read(kit.work / "superlink.json")["port"], kit.folder / "ca.crt")
        time.sleep(0.2)
    raise InputError(f"The server is not running on this machine. Start it with: hero deploy server {kit.folder}")


def _bind(kit: ServerKit) -> socket.socket:
    """Bound but not yet listening, so that a taken port is reported at once."""
    listener = socket.socket(socket.AF_INET6 if ":" in kit.settings.listen else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((kit.settings.listen, kit.settings.port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot open port {kit.settings.port} on {kit.settings.listen}: {error.strerror}. "
            f"Free it, or change `listen` or `port` in {kit.folder / 'server.yaml'}."
        ) from None
    return listener


def _register_sites(kit: ServerKit, port: int, superlink: Program) -> None:
    deadline, waiting = time.monotonic() + START_SECONDS, kit.public_keys()
    with Control(port, kit.folder / "ca.crt") as api:
        while waiting:
            try:
                api.register(waiting[0])
                waiting.pop(0)
            except httpx.HTTPStatusError:
                name = kit.settings.sites[-len(waiting)]
                raise InputError(
                    f"The key of the site {name} is damaged or repeated. Restore sites/{name}.pub."
                ) from None
            except httpx.TransportError as error:
                if "CERTIFICATE" in str(error):
                    raise InputError(f"The kit's certificate is not valid ({error}). Make new kits.") from None
                if not superlink.running() or time.monotonic() > deadline:
                    raise RunError(
                        f"The SuperLink did not start. Its log {superlink.log} ends:\n{superlink.last_words()}"
                    ) from None
                time.sleep(0.2)


async def _run_gateway(
    kit: ServerKit,
    port: int,
    context: ssl.SSLContext,
    listener: socket.socket,
    ready: threading.Event,
    stop: threading.Event,
) -> None:
    clients = {credentials.key_header(key): number for number, key in enumerate(kit.public_keys())}
    trust = ssl.create_default_context(cafile=kit.folder / "ca.crt")
    limits = httpx.Limits(max_connections=None, keepalive_expiry=3)
    async with httpx.AsyncClient(
        base_url=f"https://127.0.0.1:{port}", verify=trust, timeout=300, limits=limits, trust_env=False
    ) as superlink:
        gateway = Gateway(context, superlink, clients, {"versions": versions(), "data": kit.settings.data})
        server = await asyncio.start_server(gateway.handle, sock=listener, limit=1 << 20)
        written = None
        while not stop.is_set():
            if repr(gateway.counts) != written and write_counters(kit.work, gateway.counts):
                written = repr(gateway.counts)
                ready.set()
            await asyncio.sleep(COUNTER_SECONDS)
        server.close()
