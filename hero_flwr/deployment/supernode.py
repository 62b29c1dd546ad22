"""A site's machine: checks that name what is wrong, and a node that is kept connected."""

import ssl
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import httpx

from hero_flwr.deployment import credentials
from hero_flwr.deployment.kits import CHECK_PATH, require_files, split_address
from hero_flwr.deployment.processes import WARM_SITE, Program, free_port
from hero_flwr.engine.client.site_file import SiteFile, read_site_file
from hero_flwr.engine.common.job import require_same_versions
from hero_flwr.errors import InputError, RunError

AHEAD_SECONDS, BEHIND_SECONDS = 5, 300
"""How far a site's clock may be from the server's before Flower rejects its signatures."""
STALE_SECONDS = 90
"""A SuperLink takes up to a minute to notice that a node was killed, and refuses its key until then."""
JOIN_FAILED = "Failed to initialize the connection"
"""Flower's words, which our own node uses too."""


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
            f"The server does not know the key {kit / 'node.key'}, or has revoked it. Use the kit that was "
            "written for this site, or ask the server's operator to admit the key."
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
        return "its certificate is out of date. Check this clock, or have the server run `hero deploy renew`."
    return "the CA in this kit's ca.crt did not sign its certificate. Get the federation's current ca.crt."


def start_node(
    kit: Path, site: SiteFile, patience: float, variables: Mapping[str, str] | None = None, stock: bool = False
) -> Program:
    """With `stock` it is Flower's own SuperNode, which starts a process for every message."""
    if not stock:
        return Program(WARM_SITE, [kit, patience], kit / "work", variables)
    if site.allow.code != "any":
        raise InputError(
            "A stock SuperNode runs whatever the server sends, so it cannot keep to allow.code. "
            f"Drop --stock, or set allow.code to any in {kit / 'site.yaml'}."
        )
    path = str(kit / "site.yaml")
    if any(character in path for character in "\"'\\"):
        raise InputError(f"Flower cannot pass on the path {kit}. Move the kit to one without quotes or backslashes.")
    arguments = [
        *("--superlink", site.server, "--root-certificates", kit / "ca.crt", "--max-wait-time", patience),
        *("--auth-supernode-private-key", kit / "node.key", "--host", "127.0.0.1", "--port", site.port or free_port()),
        *("--node-config", f'partition-id={site.client} site="{path}"'),
    ]
    return Program("flower-supernode", arguments, kit / "work", variables)


def keep_connected(
    kit: Path, site: SiteFile, patience: float, note: Callable[[str], None], stock: bool = False
) -> None:
    """Run the node until interrupted, and start it again whenever it ends."""
    failing_since = None
    while True:
        await_server(kit, site, patience, note)
        started, node = time.monotonic(), start_node(kit, site, patience, stock=stock)
        try:
            if failing_since is None:
                note(f"{site.name} is connecting to {site.server}. Its log is {node.log}.")
            while node.running():
                time.sleep(0.5)
        finally:
            node.stop()
        last_words = node.last_words().splitlines()[-12 if stock else -2 :]
        has_joined = not any(JOIN_FAILED in line for line in last_words)
        if has_joined and (time.monotonic() - started > 10 or (node.status == 0 and not stock)):
            failing_since = None
            note("The node has ended, and is started again.")
        elif time.monotonic() - (failing_since := failing_since or started) > STALE_SECONDS:
            raise RunError(
                f"The node could not join for {STALE_SECONDS} s. If this kit also runs on another machine, "
                f"stop it there. The log {node.log} ends:\n{node.last_words()}"
            )
        time.sleep(1 if failing_since else 0.1)


def await_server(kit: Path, site: SiteFile, patience: float, note: Callable[[str], None]) -> None:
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
