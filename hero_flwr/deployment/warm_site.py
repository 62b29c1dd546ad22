"""A site's own node, which answers every message in one process and so keeps torch, its data and its state loaded.

It takes a run's settings from the app bundle, and runs the installed library on them. Flower's SuperNode would run the
bundle itself, before the site could refuse it.
"""

import io
import shutil
import socket
import sys
import time
import zipfile
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode

from hero_flwr import files
from hero_flwr.deployment import envelope
from hero_flwr.deployment.bundle import MAX_BYTES
from hero_flwr.deployment.processes import interruptible
from hero_flwr.deployment.supernode import JOIN_FAILED, await_server, read_kit
from hero_flwr.engine.backends.flower_apps import client_app
from hero_flwr.engine.client.admission import outside_code
from hero_flwr.engine.common.allocator import keep_freed_memory
from hero_flwr.errors import HeroError, InputError
from hero_flwr.flower_internals import ensure_identity
from hero_flwr.flower_internals.fleet import RunOver, Session

RETRY_SECONDS = 60
"""After this long without contact, the SuperLink has given the session up as well."""


@dataclass
class _Run:
    context: Context
    app: ClientApp
    has_code: bool


class Node:
    def __init__(self, kit: Path, patience: float) -> None:
        self.kit, self.patience = kit, min(patience, RETRY_SECONDS)
        self._run: _Run | None = None

    def serve(self) -> None:
        """Returns when a run follows one with outside code, which may have changed anything in this process."""
        while True:
            site = read_kit(self.kit)
            await_server(self.kit, site, self.patience, _log)
            key = (self.kit / "node.key").read_bytes()
            with closing(Session(site.server, self.kit / "ca.crt", key, self.patience)) as session:
                node = self._join(session)
                try:
                    while self._answer_next(session, node, site.client):
                        pass
                    return
                except httpx.HTTPError as error:
                    _log(f"The connection has ended: {str(error).partition(' for url')[0] or type(error).__name__}")

    def _join(self, session: Session) -> int:
        """A session that this kit left open on this machine is dead, since only one site at a time holds the kit."""
        path, place = self.kit / "work" / "session.json", [socket.gethostname(), str(self.kit)]
        earlier = files.read(path) if path.exists() else {}
        try:
            node = session.open(earlier["node"] if earlier.get("place") == place else None)
        except (httpx.HTTPError, RunOver) as error:
            raise InputError(f"{JOIN_FAILED}: {error}") from None
        files.write_json(path, {"node": node, "place": place})
        _log(f"Connected as node {node}.")
        return node

    def _answer_next(self, session: Session, node: int, number: int) -> bool:
        with suppress(RunOver):
            if (message := session.receive()) is None:
                time.sleep(0.05)
                return True
            run = message.metadata.run_id
            if self._run is None or self._run.context.run_id != run:
                if self._run and self._run.has_code:
                    return False
                try:
                    folder = unpack(session.app_of(run), self.kit / "work" / "jobs" / str(run))
                    has_code = any(outside_code(folder))
                except (InputError, OSError, KeyError, TypeError, zipfile.BadZipFile) as error:
                    _log(f"The app of run {run} cannot be read: {error}")
                    reason = "it runs only what `hero deploy submit` sends, and could not unpack this"
                    session.send(Message(Error(ErrorCode.INVALID_FAB, reason), reply_to=message))
                    return True
                site = str(self.kit / "site.yaml")
                context = Context(run, node, {"partition-id": number, "site": site}, RecordDict(), {})
                self._run = _Run(context, envelope.around(client_app(folder)), has_code)
                _log(f"Taking part in run {run}.")
            session.send(self._run.app(message, self._run.context))
        return True


def unpack(app: bytes, folder: Path) -> Path:
    """Only the job's folder, in the place of earlier jobs."""
    shutil.rmtree(folder.parent, ignore_errors=True)
    with zipfile.ZipFile(io.BytesIO(app)) as archive:
        if sum(member.file_size for member in archive.infolist()) > 2 * MAX_BYTES:
            raise InputError("it is too large")
        archive.extractall(folder, [name for name in archive.namelist() if name.startswith("job/")])
    return folder / "job"


def _log(text: str) -> None:
    print(time.strftime("%Y-%m-%dT%H:%M:%S%z"), text, file=sys.stderr, flush=True)


def main() -> None:
    """The arguments are the kit, and the seconds to wait for an absent server."""
    keep_freed_memory()
    ensure_identity()
    sys.dont_write_bytecode = True  # a job's folder must hold only what was approved
    try:
        with interruptible(), suppress(KeyboardInterrupt):
            Node(Path(sys.argv[1]), float(sys.argv[2])).serve()
    except HeroError as error:
        sys.exit(str(error))
