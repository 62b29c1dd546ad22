"""A deployed site's secret, its count of ε across runs, and the ceiling on that."""

import csv
import hashlib
import hmac
import json
import os
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hero_flwr import files, trees
from hero_flwr.carriers import parcels
from hero_flwr.config import Config
from hero_flwr.datasets import preprocessing
from hero_flwr.engine.client import privacy_ledger
from hero_flwr.engine.client.passage import Passage
from hero_flwr.engine.client.privacy_ledger import FILE, Entry
from hero_flwr.engine.client.site_file import Allow
from hero_flwr.engine.client.state import ClientState
from hero_flwr.engine.common import accounting, ledger
from hero_flwr.engine.common.protocol import MEASURE
from hero_flwr.errors import InputError
from hero_flwr.training.private_draws import Draws

SECRET = "privacy.key"
"""The site makes it in its state folder on first use, so whoever wrote the kit has never seen it."""
_LOCK = "work/privacy.lock"
_RECORDED = ("id", "own_data", "members", "model_form", "from")


def draws(passage: Passage, split: str) -> Draws:
    """The same request on the same state gets the same draws, and any other gets independent ones.

    The key covers all that the server can choose. Otherwise it could vary something that matters only if a certain
    record is present, and learn that from whether the reply stays the same. `keep` reaches no reply.
    """
    site, request = passage.site, passage.request
    agreed = site.state_folder / preprocessing.FILE
    own = [site.client, site.mark, site.own_weights, split, site.own_data and site.own_data.plain()]
    about = [own, _job_digest(site.job.folder), request.model_dump(mode="json", exclude={"keep"})]
    arrays, kinds = parcels.flatten(passage.received)
    loaded = ClientState(site.state_folder, request.load, site.cache)
    parts = [json.dumps([about, kinds], sort_keys=True).encode(), agreed.read_bytes() if agreed.exists() else b""]
    parts += [trees.dumps(dict(sorted(tree.items()))) for tree in (arrays, loaded)]
    content = b"".join(hashlib.sha256(part).digest() for part in parts)
    return Draws(hmac.digest(_secret(site.state_root), content, "sha256"), is_secret=True)


def _job_digest(folder: Path) -> str:
    """Of the job's files, less what may differ after a resume and reaches no reply."""
    record, config = (files.read(folder / name) for name in ("run.json", "config.yaml"))
    told = [{key: record.get(key) for key in _RECORDED}, config | {"faults": None}]
    total = hashlib.sha256(json.dumps(told, sort_keys=True, default=str).encode())
    for path in sorted(path for path in folder.glob("*/**/*") if path.is_file()):
        total.update(path.relative_to(folder).as_posix().encode() + hashlib.sha256(path.read_bytes()).digest())
    return total.hexdigest()


def require_private(config: Config, allow: Allow) -> None:
    """A site with a ceiling takes part in no run that the ceiling would not cover."""
    if allow.epsilon is None:
        return
    if not config.privacy.is_differential:
        cause = "only runs under differential privacy. Set privacy.epsilon or privacy.noise"
    elif allow.privacy_unit == "client" and config.privacy.unit != "client":
        cause = "only runs that protect the whole client. Set privacy.unit=client"
    elif config.stream.validation:
        cause = "no validation split, whose scores have no noise. Set stream.validation=0"
    else:
        return
    raise InputError(f"its site.yaml has allow.epsilon, so it allows {cause}.").shareable()


def require_room(kit: Path, allow: Allow, split: str, planned: accounting.Spending) -> None:
    """Before round 1. What a resumed run has spent so far is part of its plan."""
    others = [entry for entry in privacy_ledger.read(kit / FILE) if entry.split != split]
    _require_under_ceiling(allow, others, [planned], "this run")


def spend(kit: Path, allow: Allow, spent: Sequence[Entry]) -> None:
    with files.lock(kit / _LOCK, f"Another process is writing {kit / FILE}.", patience=60):
        entries = privacy_ledger.read(kit / FILE)
        if new := privacy_ledger.unseen(entries, spent):
            _require_under_ceiling(allow, [*entries, *new], [], "this reply")
            privacy_ledger.append(kit / FILE, new)


def spent_so_far(kit: Path, allow: Allow) -> dict[str, Any]:
    """`uncounted_runs` sent carriers without differential privacy, and so lie outside the ε."""
    entries, senders = privacy_ledger.read(kit / FILE), set()
    if (kit / ledger.FILE).exists():
        with (kit / ledger.FILE).open(encoding="utf-8", newline="") as file:
            senders = {row["run"] for row in csv.DictReader(file) if row["kind"] and row["exchange"] != MEASURE}
    runs = {entry.run for entry in entries}
    return {
        "epsilon": privacy_ledger.epsilon(entries, allow.delta),
        "delta": allow.delta,
        "unit": "client" if {entry.unit for entry in entries} == {"client"} else "record",
        "ceiling": allow.epsilon,
        "runs": len(runs),
        "uncounted_runs": len(senders - runs),
    }


def _require_under_ceiling(
    allow: Allow, entries: Sequence[Entry], planned: Sequence[accounting.Spending], what: str
) -> None:
    if allow.epsilon is None:
        return
    if allow.privacy_unit == "client" and any(entry.unit == "record" for entry in entries):
        raise InputError(
            "its allow.epsilon is for the whole client, and an earlier run has protected only single records. "
            "Its operator can set allow.privacy_unit: record."
        ).shareable()
    total = accounting.epsilon([*privacy_ledger.spending(entries), *planned], allow.delta)
    if total > allow.epsilon:
        raise InputError(
            f"{what} would bring its ε over all runs to {total:.3g} at δ = {allow.delta:g}, and its site.yaml has "
            f"allow.epsilon: {allow.epsilon:g}. Lower privacy.epsilon, or ask its operator to raise the ceiling."
        ).shareable()


def _secret(folder: Path) -> bytes:
    path = folder / SECRET
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, prefix=f".{SECRET}.", buffering=0) as file:  # for its owner alone
            file.write(secrets.token_hex(32).encode())
            os.fsync(file.fileno())
            with suppress(FileExistsError):  # sites on one machine may share the folder
                os.link(file.name, path)
    if path.stat().st_mode & 0o077:
        raise InputError(f"Other users can read {path}. Run: chmod 600 {path}")
    if len(secret := path.read_bytes().strip()) != 64:
        raise InputError(f"{path} is damaged. Delete it, and the site makes a new one.")
    return secret
