"""Differential privacy for what a client sends: the noise, the checks on a reply, and the count of ε."""

import hashlib
from collections.abc import MutableMapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hero_flwr import files
from hero_flwr.carriers import ClassRows, Parcel, Weights
from hero_flwr.config.privacy import CLIP, MEAN_CLIP
from hero_flwr.engine.client import noised_updates, privacy_ledger, site_privacy
from hero_flwr.engine.client.earlier_state import earlier_version
from hero_flwr.engine.client.passage import STEPS, Passage
from hero_flwr.engine.client.privacy_ledger import Entry
from hero_flwr.engine.client.privacy_plan import planned, schedule_of
from hero_flwr.engine.client.state import ClientState
from hero_flwr.engine.common.privacy_bounds import require_bounded
from hero_flwr.errors import InputError, RunError
from hero_flwr.training.private_draws import Draws
from hero_flwr.training.record_privacy import RecordPrivacy, Release, require_no_batch_norm

if TYPE_CHECKING:
    from hero_flwr.clients.base import Client
    from hero_flwr.engine.client.site import Site

_STAMP = f"{STEPS}privacy"
"""The state's entry that names the unit under which all of it was made, and the rows that its ledger must have."""
_ROWS_BY_COUNT = (
    "allow.min_group withholds a class's row by its exact count, which differential privacy must hide. "
    "Its operator can lower allow.min_group to 1. Or use a method that sends only models"
)


def require_possible(site: "Site") -> None:
    """Before round 1."""
    if site.job.config.privacy.is_differential:
        _require_bounded(site)
        if site.kit and site.allow.epsilon:
            site_privacy.require_room(site.kit, site.allow, _split(site), planned(site))


def require_fitting_models(site: "Site", client: "Client[Any]") -> None:
    if _protects_records(site):
        require_no_batch_norm(client.trainable())


def begin(passage: Passage, rehearsal: bool = False) -> None:
    """Before the method sees the request. A `rehearsal` only counts FLOPs, so it must not show the true batches."""
    site, settings = passage.site, passage.config.privacy
    if not settings.is_differential:
        return
    _require_bounded(site)
    if passage.request.load:
        _require_stamp(passage.state, settings.unit, site.state_folder)
    passage.draws = site_privacy.draws(passage, _split(site)) if site.kit and not rehearsal else _seeded_draws(passage)
    if _protects_records(site):
        clips, noise = (settings.clip or CLIP, settings.mean_clip or MEAN_CLIP), schedule_of(site, _task(passage)).noise
        passage.record_privacy = RecordPrivacy(passage.config.train, *clips, noise, passage.draws)


def protected(reply: Parcel, passage: Passage) -> Parcel:
    """The reply as it may leave. Its cost is on the disk when this returns, before the state is saved."""
    site, settings = passage.site, passage.config.privacy
    if not settings.is_differential:
        passage.state.pop(_STAMP, None)
        return reply
    assert passage.draws
    passage.metrics = {}  # losses and the like have no noise
    public = require_bounded(site.job, site.stream.dataset.inputs).public
    private = {name: carrier for name, carrier in reply.items() if name not in public}
    for name, carrier in private.items():
        if not isinstance(carrier, Weights | ClassRows):
            raise _unbounded(site, f"its carrier {name} is neither a model nor class rows, and is not declared public")
        if isinstance(carrier, ClassRows) and site.allow.min_group > 1:
            raise InputError(_ROWS_BY_COUNT).shareable()
    releases = []
    if mechanism := passage.record_privacy:
        releases, made = mechanism.releases, list(mechanism.classes)
        for name, rows in ((name, rows) for name, rows in private.items() if isinstance(rows, ClassRows)):
            if rows.classes.tolist() not in made:
                raise _unbounded(site, f"the rows of its carrier {name} do not come from `mean_by_class`")
            made.remove(rows.classes.tolist())
    elif private:
        noise = schedule_of(site, None).noise
        shape = _public_rows(passage)
        noised = noised_updates.noised(private, passage.received, *shape, settings.clip or CLIP, noise, passage.draws)
        reply, releases = Parcel(reply | noised), [Release(1.0, noise / noised_updates.SENSITIVITY, 1)]
    _spend(passage, releases, passage.draws.mark)
    return reply


def inherit(site: "Site", state: MutableMapping[str, Any]) -> None:
    """Under `--from`, what the earlier run has spent counts toward this one's ε."""
    settings = site.job.config.privacy
    if not settings.is_differential:
        state.pop(_STAMP, None)
        return
    folder, version = earlier_version(site.job, site.client, site.state_root)
    _require_stamp(ClientState(folder, version), settings.unit, folder)
    path = site.state_folder / privacy_ledger.FILE
    earlier = privacy_ledger.read(folder / privacy_ledger.FILE)
    privacy_ledger.append(path, privacy_ledger.unseen(privacy_ledger.read(path), earlier))
    state[_STAMP] = {"unit": settings.unit, "entries": len(earlier)}


def _spend(passage: Passage, releases: list[Release], mark: str) -> None:
    site, settings, path = passage.site, passage.config.privacy, passage.site.state_folder / privacy_ledger.FILE
    task = _task(passage) if _protects_records(site) else None
    start = (site.job.id, passage.request.round, mark, settings.unit, _split(site), task)
    spent, entries = [Entry(*start, *release) for release in releases], privacy_ledger.read(path)
    new = privacy_ledger.unseen(entries, spent)
    entries += new
    if new and settings.epsilon:
        own = privacy_ledger.epsilon((entry for entry in entries if entry.run == site.job.id), settings.delta)
        if own > settings.epsilon:
            raise RunError(
                f"this reply would bring its ε to {own:.3g}, above privacy.epsilon={settings.epsilon:g}, since it has "
                "been asked more often than planned. Start a new run with --from, or with privacy.noise"
            ).shareable()
    if site.kit and spent:
        site_privacy.spend(site.kit, site.allow, spent)
    privacy_ledger.append(path, new)
    passage.costs["epsilon"] = privacy_ledger.epsilon(entries, settings.delta)
    before = passage.state.get(_STAMP, {"entries": 0})["entries"]
    passage.state[_STAMP] = {"unit": settings.unit, "entries": before + len(spent)}


def _require_bounded(site: "Site") -> None:
    bounds = require_bounded(site.job, site.stream.dataset.inputs)
    if bounds.class_rows and site.allow.min_group > 1:
        raise InputError(_ROWS_BY_COUNT).shareable()
    if _protects_records(site) and len(np.unique(held := np.concatenate(_shards(site)))) < len(held):
        raise InputError("privacy.unit=record needs each sample to occur once at a client. Remove repeats.").shareable()


def _require_stamp(state: MutableMapping[str, Any], unit: str, folder: Path) -> None:
    stamp = state.get(_STAMP, {})
    if stamp.get("unit") != unit:
        raise InputError(
            f"its saved state was not made under privacy.unit={unit}, so no ε covers it. Start a new run without it."
        ).shareable()
    if len(privacy_ledger.read(folder / privacy_ledger.FILE)) < stamp["entries"]:
        raise RunError(f"the {privacy_ledger.FILE} in its state folder lacks rows. Restore it from a copy").shareable()


def _unbounded(site: "Site", reason: str) -> InputError:
    unit = site.job.config.privacy.unit
    return InputError(f"privacy.unit={unit} cannot bound {site.job.method.name}, because {reason}.").shareable()


def _protects_records(site: "Site") -> bool:
    return site.job.config.privacy.is_differential and site.job.config.privacy.unit == "record"


def _task(passage: Passage) -> int:
    return passage.site.stream.plan.orders[passage.site.client][passage.request.stage]


def _shards(site: "Site") -> list[np.ndarray]:
    return [site.stream.shards["train"].of(site.client, task) for task in range(len(site.stream.plan.tasks))]


def _split(site: "Site") -> str:
    shards = [hashlib.sha256(shard.astype(np.int64).tobytes()).hexdigest() for shard in _shards(site)]
    return files.digest([site.job.id, site.stream.dataset.fingerprint, shards])


def _public_rows(passage: Passage) -> tuple[list[int], np.ndarray]:
    """The classes that the client may hold by the plan, and the mask of those that its loss covers."""
    site, config = passage.site, passage.config
    seen, columns = site.seen_classes(passage.request.stage), np.zeros(site.stream.dataset.inputs.classes, bool)
    columns[seen if config.model.head == "incremental" else slice(None)] = True
    return seen if config.train.has_replay else sorted(site.stream.plan.tasks[_task(passage)].classes), columns


def _seeded_draws(passage: Passage) -> Draws:
    origin = passage.site.job.origin
    return Draws(passage.rng("privacy", origin.settings if origin else "").bytes(32), is_secret=False)
