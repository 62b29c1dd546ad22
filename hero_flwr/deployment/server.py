"""The server's machine: a SuperLink on loopback, behind the gateway."""

import asyncio
import json
import socket
import ssl
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx

from hero_flwr import files
from hero_flwr.deployment import credentials
from hero_flwr.deployment.gateway import Gateway
from hero_flwr.deployment.kits import ServerKit
from hero_flwr.deployment.processes import Program, free_port
from hero_flwr.deployment.relay import MAX_CONNECTIONS
from hero_flwr.deployment.wire import ADMITTED, CONTACTS, COUNTER_SECONDS, NEWS, publish, write_counters
from hero_flwr.engine.common.job import versions
from hero_flwr.errors import HeroError, InputError, RunError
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
        for name in ("superlink.json", ADMITTED, NEWS):
            (kit.work / name).unlink(missing_ok=True)
        _allow_open_files()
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
        register = partial(_register_sites, port=port, superlink=superlink, known=set())
        register(kit)
        stop, ready = threading.Event(), threading.Event()
        thread = threading.Thread(
            target=lambda: asyncio.run(_run_gateway(kit, port, context, listener, register, ready, stop))
        )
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
    while is_running(kit) and time.monotonic() < deadline:
        if (kit.work / "superlink.json").exists():
            return Control(files.read(kit.work / "superlink.json")["port"], kit.folder / "ca.crt")
        time.sleep(0.2)
    raise InputError(f"The server is not running on this machine. Start it with: hero deploy server {kit.folder}")


def _allow_open_files() -> None:
    """A connection takes three of them, and the usual limit is 1,024."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4 * MAX_CONNECTIONS)), hard))


def _bind(kit: ServerKit) -> socket.socket:
    """Bound but not yet listening, so that a taken port is reported at once."""
    listener = socket.socket(socket.AF_INET6 if ":" in kit.settings.listen else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        listener.bind((kit.settings.listen, kit.settings.port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot open port {kit.settings.port} on {kit.settings.listen}: {error.strerror}. "
            f"Free it, or change `listen` or `port` in {kit.folder / 'server.yaml'}."
        ) from None
    return listener


def _register_sites(kit: ServerKit, port: int, superlink: Program, known: set[bytes]) -> None:
    """Register the kit's keys that are not `known` yet. The SuperLink keeps a revoked one, and the gateway bars it."""
    deadline, keys = time.monotonic() + START_SECONDS, kit.public_keys()
    waiting = [number for number in kit.members if keys[number] not in known]
    with Control(port, kit.folder / "ca.crt") as api:
        while waiting:
            try:
                api.register(keys[waiting[0]])
                known.add(keys[waiting.pop(0)])
            except httpx.HTTPStatusError:
                name = kit.settings.sites[waiting[0]]
                raise InputError(
                    f"The key of the site {name} is damaged or repeated. Restore sites/{name}.pub."
                ) from None
            except httpx.TransportError as error:
                if "CERTIFICATE" in str(error):
                    raise InputError(
                        f"The kit's certificate is not valid ({error}). Run `hero deploy renew`."
                    ) from None
                if not superlink.running() or time.monotonic() > deadline:
                    raise RunError(
                        f"The SuperLink did not start. Its log {superlink.log} ends:\n{superlink.last_words()}"
                    ) from None
                time.sleep(0.2)


def _clients(kit: ServerKit) -> dict[bytes, int]:
    keys = kit.public_keys()
    return {credentials.key_header(keys[number]): number for number in kit.members}


async def _run_gateway(
    kit: ServerKit,
    port: int,
    context: ssl.SSLContext,
    listener: socket.socket,
    register: Callable[[ServerKit], None],
    ready: threading.Event,
    stop: threading.Event,
) -> None:
    trust = ssl.create_default_context(cafile=kit.folder / "ca.crt")
    limits = httpx.Limits(max_connections=None, keepalive_expiry=3)
    async with httpx.AsyncClient(
        base_url=f"https://127.0.0.1:{port}", verify=trust, timeout=300, limits=limits, trust_env=False
    ) as superlink:
        gateway = Gateway(context, superlink, _clients(kit), {"versions": versions(), "data": kit.settings.data})
        server = await asyncio.start_server(gateway.handle, sock=listener, limit=1 << 20)
        tasks = [asyncio.create_task(_announce(kit, gateway)), asyncio.create_task(_admit(kit, gateway, register))]
        written = None
        while not stop.is_set():
            if (now := repr((gateway.counts, gateway.last_contacts))) != written:
                publish(kit.work / CONTACTS, gateway.last_contacts)
                if write_counters(kit.work, gateway.counts):
                    written = now
                    ready.set()
            await asyncio.sleep(COUNTER_SECONDS)
        server.close()
        for task in tasks:
            task.cancel()
        await gateway.close()


async def _changes(path: Path, seconds: float) -> AsyncIterator[None]:
    """At once, and then whenever the file has been written."""
    before = None
    while True:
        with suppress(OSError):
            found = path.stat()
            if before != (before := (found.st_ino, found.st_mtime_ns, found.st_size)):
                yield
        await asyncio.sleep(seconds)


async def _announce(kit: ServerKit, gateway: Gateway) -> None:
    async for _ in _changes(kit.work / NEWS, 0.01):
        gateway.announce()


async def _admit(kit: ServerKit, gateway: Gateway, register: Callable[[ServerKit], None]) -> None:
    """Follow server.yaml, so that sites are added and revoked while the server runs."""
    async for _ in _changes(kit.folder / "server.yaml", COUNTER_SECONDS):
        try:
            now = ServerKit.read(kit.folder)
            gateway.admit(clients := _clients(now))
            await asyncio.to_thread(register, now)
            write_counters(kit.work, gateway.counts)
            publish(kit.work / ADMITTED, sorted(key.decode() for key in clients))
        except (HeroError, OSError) as error:
            print(f"The change to server.yaml has not taken effect: {error}", file=sys.stderr, flush=True)


def await_admission(kit: ServerKit) -> None:
    """If the server is running, wait until it admits the sites that the kit has now, and no others."""
    wanted, path = sorted(key.decode() for key in _clients(kit)), kit.work / ADMITTED
    deadline = time.monotonic() + START_SECONDS
    while is_running(kit) and not (path.exists() and json.loads(path.read_text()) == wanted):
        if time.monotonic() > deadline:
            raise RunError("The running server has not taken up the change. Restart it.")
        time.sleep(0.1)


def is_running(kit: ServerKit) -> bool:
    return files.is_locked(kit.work / "server.lock")
