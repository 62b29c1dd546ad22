"""A site's machine: checks that name what is wrong, and a SuperNode that is kept connected."""

import ssl
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import httpx

from hero_flwr.deployment import credentials
from hero_flwr.deployment.gateway import CHECK_PATH
from hero_flwr.deployment.kits import require_files, split_address
from hero_flwr.deployment.processes import Program, free_port
from hero_flwr.engine.client.site_file import SiteFile, read_site_file
from hero_flwr.engine.common.job import require_same_versions
from hero_flwr.errors import InputError, RunError

AHEAD_SECONDS, BEHIND_SECONDS = 5, 300
"""How far a site's clock may be from the server's before Flower rejects its signatures."""
STALE_SECONDS = 90
"""A SuperLink takes up to a minute to notice that a node was killed, and refuses its key until then."""


class Unreachable(RunError):
    """The server may yet come up."""


def read_kit(kit: Path) -> SiteFile:
    site = read_site_file(kit / "site.yaml")
    split_address(site.server)
    require_files(kit, ["ca.crt"], "node.key")
    try:
        Path(site.state).mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=site.state).close()
    except OSError as error:
        raise InputError(f"Cannot write in {site.state}: {error.strerror}. Change `state` in site.yaml.") from None
    return site


def check_server(kit: Path, site: SiteFile) -> dict[str, Any]:
    """One request, which proves the route, the certificate, the key, the versions and the clock."""
    try:
        key = credentials.key_header(credentials.public_key((kit / "node.key").read_bytes()))
        trust = ssl.create_default_context(cafile=kit / "ca.crt")
    except (ValueError, TypeError, ssl.SSLError):
        raise InputError(f"node.key or ca.crt in {kit} is damaged. Copy the kit again.") from None
    try:
        with httpx.Client(verify=trust, timeout=10) as session:
            before = time.time()
            reply = session.get(f"https://{site.server}{CHECK_PATH}", headers={b"flwr-public-key": key})
            after = time.time()
    except httpx.HTTPError as error:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            raise Unreachable(
                f"Nothing answers with TLS at {site.server} ({error or 'timed out'}). Start `hero deploy server` "
                "there, open the port in its firewall, and check `server` in site.yaml."
            ) from None
        raise InputError(f"The server at {site.server} is not trusted: {_certificate_problem(str(error))}") from None
    if reply.status_code == 401:
        raise InputError(
            f"The server does not know the key {kit / 'node.key'}. Use the kit that `hero deploy init` wrote for "
            "this site together with the server's."
        )
    if reply.status_code != 200:
        raise InputError(f"{site.server} is not the port of `hero deploy server`. Check `server` in site.yaml.")
    server: dict[str, Any] = reply.json()
    if server["client"] != site.client:
        raise InputError(f"This key belongs to client {server['client']}. Set `client` in site.yaml to that.")
    require_same_versions(server["versions"])
    if before - server["time"] > AHEAD_SECONDS or server["time"] - after > BEHIND_SECONDS:
        raise InputError(
            f"This clock is {abs(before - server['time']):.0f} s off the server's. Synchronise both (NTP)."
        )
    return server


def _certificate_problem(reason: str) -> str:
    if "mismatch" in reason:
        return "its certificate is for another host. Use the address that `hero deploy init` was given."
    if "expired" in reason or "not yet valid" in reason:
        return "its certificate is out of date. Check this clock, or make new kits with `hero deploy init`."
    return "the CA in this kit's ca.crt did not sign its certificate. Use kits from one `hero deploy init`."


def start_node(kit: Path, site: SiteFile, patience: float, variables: Mapping[str, str] | None = None) -> Program:
    path = str(kit / "site.yaml")
    if any(character in path for character in "\"'\\"):
        raise InputError(f"Flower cannot pass on the path {kit}. Move the kit to one without quotes or backslashes.")
    arguments = [
        *("--superlink", site.server, "--root-certificates", kit / "ca.crt", "--max-wait-time", patience),
        *("--auth-supernode-private-key", kit / "node.key", "--host", "127.0.0.1", "--port", site.port or free_port()),
        *("--node-config", f'partition-id={site.client} site="{path}"'),
    ]
    return Program("flower-supernode", arguments, kit / "work", variables)


def keep_connected(kit: Path, site: SiteFile, patience: float, note: Callable[[str], None]) -> None:
    """Run the SuperNode until interrupted. It ends when the server restarts, and is then started again."""
    failing_since = None
    while True:
        _await_server(kit, site, patience, note)
        started, node = time.monotonic(), start_node(kit, site, patience)
        try:
            if failing_since is None:
                note(f"{site.name} is connecting to {site.server}. Its log is {node.log}.")
            while node.running():
                time.sleep(0.5)
        finally:
            node.stop()
        if "Failed to initialize the connection" not in node.last_words() and time.monotonic() - started > 10:
            failing_since = None
            note("The connection has ended, so the SuperNode is started again.")
        elif time.monotonic() - (failing_since := failing_since or started) > STALE_SECONDS:
            raise RunError(
                f"The SuperNode could not join for {STALE_SECONDS} s. If this kit also runs on another machine, "
                f"stop it there. The log {node.log} ends:\n{node.last_words()}"
            )
        time.sleep(1)


def _await_server(kit: Path, site: SiteFile, patience: float, note: Callable[[str], None]) -> None:
    deadline, noted = time.monotonic() + patience, False
    while True:
        try:
            check_server(kit, site)
            return
        except Unreachable:
            if time.monotonic() > deadline:
                raise
            if not noted:
                note(f"Waiting up to {patience:g} s for the server at {site.server}.")
            noted = True
            time.sleep(1)
