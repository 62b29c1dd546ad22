"""Changes to a federation that leave the other kits as they are: sites, their keys and the server's certificate."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm

from hero_flwr import files
from hero_flwr.deployment import credentials, kits, server
from hero_flwr.deployment.credentials import Authority
from hero_flwr.deployment.kits import ServerKit
from hero_flwr.errors import InputError, suggest

MAX_KEY_BYTES = 1 << 16


def make_key(folder: Path, replace: bool) -> Path:
    if (folder / "node.key").exists():
        if not replace:
            raise InputError(f"{folder} has a key already. Add --replace, which keeps the old one as node.old.key.")
        kits.write_credential(folder / "node.old.key", (folder / "node.key").read_bytes())
    folder.mkdir(0o700, parents=True, exist_ok=True)
    kits.write_credential(folder / "node.key", private := credentials.node_key())
    kits.write_credential(folder / "node.pub", credentials.public_key(private))
    return folder / "node.pub"


def add_site(folder: Path, name: str, out: Path, public_key: Path | None) -> None:
    with _changing(folder) as kit:
        if name in kit.settings.sites:
            raise InputError(f"{name} is a site already. To admit it with another key, use `hero deploy renew --site`.")
        names = kits.site_names([*kit.settings.sites, name])
        private = None if public_key else credentials.node_key()
        public = _new_key(kit, public_key) if public_key else credentials.public_key(private or b"")
        files.require_empty(out, "kit")
        settings, authority = kit.settings.model_copy(update={"sites": names}), (kit.folder / "ca.crt").read_bytes()
        kits.write_site_kit(out, settings, len(names) - 1, authority, private)
        files.write_bytes(kit.folder / "sites" / f"{names[-1]}.pub", public)
        _save(kit, sites=names)


def revoke(folder: Path, name: str) -> None:
    """The site keeps its number, so that the others keep theirs."""
    with _changing(folder) as kit:
        if kit.members == [_number(kit, name)]:
            raise InputError(f"{name} is the only site left. Stop the server instead, or add a site first.")
        _save(kit, revoked=sorted({*kit.settings.revoked, name}))


def replace_key(folder: Path, name: str, public_key: Path) -> None:
    """A revoked site is admitted again, and only ever with a new key."""
    with _changing(folder) as kit:
        _number(kit, name)
        files.write_bytes(kit.folder / "sites" / f"{name}.pub", _new_key(kit, public_key))
        _save(kit, revoked=[other for other in kit.settings.revoked if other != name])


def renew_certificate(folder: Path, offline: Path, days: int, is_new: bool) -> None:
    kit = ServerKit.read(folder)
    kits.require_days(days)
    with files.lock(kit.work / "server.lock", "Stop the server first. A run that it was serving can be resumed."):
        if is_new:
            files.require_empty(offline, "authority")
            kits.write_authority(offline, Authority.new(days))
        elif not (offline / "ca.key").is_file():
            raise InputError(f"{offline} has no ca.key. Name the folder {kits.AUTHORITY}, or use --new-authority.")
        certificate = ((offline if is_new else kit.folder) / "ca.crt").read_bytes()
        hosts = [kits.split_address(kit.settings.address)[0], "127.0.0.1"]
        try:
            signed, key = Authority(certificate, (offline / "ca.key").read_bytes()).sign_server(hosts, days)
        except (ValueError, TypeError):
            raise InputError(f"{offline / 'ca.key'} is not the key of this server's authority. Name its own.") from None
        for name, content in (("ca.crt", certificate), ("server.crt", signed), ("server.key", key)):
            kits.write_credential(kit.folder / name, content)


@contextmanager
def _changing(folder: Path) -> Iterator[ServerKit]:
    with files.lock(ServerKit.read(folder).work / "membership.lock", "The sites are being changed. Try again.", 60):
        yield ServerKit.read(folder)
        server.await_admission(ServerKit.read(folder))


def _save(kit: ServerKit, **changes: Any) -> None:
    files.write_yaml(kit.folder / "server.yaml", kit.settings.model_copy(update=changes).model_dump())


def _number(kit: ServerKit, name: str) -> int:
    if name not in kit.settings.sites:
        raise InputError(f"{name} is not a site of this server. {suggest(name, kit.settings.sites)}")
    return kit.settings.sites.index(name)


def _new_key(kit: ServerKit, path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            key = credentials.read_public_key(file.read(MAX_KEY_BYTES))
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(f"{path} is not a site's public key. Use the node.pub that `hero deploy key` makes.") from None
    if holder := kit.names_by_key().get(key):
        raise InputError(f"{path} is the key of {holder}. Make a new one at the site, with `hero deploy key`.")
    return key
