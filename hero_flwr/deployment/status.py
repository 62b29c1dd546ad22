"""What a server's operator sees: its run, and its sites."""

import json
import time
from datetime import UTC, datetime
from typing import Any

from hero_flwr.deployment import credentials, server, submission
from hero_flwr.deployment.kits import ServerKit
from hero_flwr.deployment.wire import CONTACTS

SILENT_SECONDS = 60
"""A site that is up is heard from at least twice in this time."""


def server_status(kit: ServerKit) -> dict[str, Any]:
    running, path = server.is_running(kit), kit.work / CONTACTS
    contacts = dict(enumerate(json.loads(path.read_text()))) if path.exists() else {}
    sites = []
    for number, (key, name) in enumerate(zip(kit.public_keys(), kit.settings.sites, strict=True)):
        last = contacts.get(number)
        is_up = running and last and time.time() - last < SILENT_SECONDS
        sites.append(
            {
                "name": name,
                "number": number,
                "state": "revoked" if name in kit.settings.revoked else "connected" if is_up else "away",
                "last_contact": last and datetime.fromtimestamp(last, UTC).isoformat(timespec="seconds"),
                "key": credentials.fingerprint(key),
            }
        )
    ends = credentials.expiry((kit.folder / "server.crt").read_bytes()).isoformat()
    about = {"running": running, "address": kit.settings.address, "certificate_ends": ends}
    return about | {"run": _last_run(kit, running), "sites": sites}


def _last_run(kit: ServerKit, running: bool) -> dict[str, Any] | None:
    if (current := submission.current_run(kit)) is None:
        return None
    status = submission.status_of(current)
    state, (done, total, _) = status["state"], status.get("progress") or (None, None, None)
    if state not in ("done", "failed") and not (running and submission.is_active(kit, int(current["run"]))):
        state = "stopped"
    return {"folder": current["out"], "state": state, "round": done, "rounds": total, "error": status.get("error")}
