"""What a deployed site lets out: the last step before a reply is entered in its ledger and sent."""

import secrets
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from flwr.app import RecordDict

from hero_flwr.carriers import ClassRows, Factored, Parcel, Sparse, Weights, records
from hero_flwr.carriers.kinds import Coded, kind_named, kind_of
from hero_flwr.engine.client import secure_sum
from hero_flwr.engine.client.passage import Passage
from hero_flwr.engine.client.site_file import Allow
from hero_flwr.engine.client.state import ClientState
from hero_flwr.engine.common.failures import OUT_OF_GPU_MEMORY
from hero_flwr.engine.common.protocol import Answer, Request, parse
from hero_flwr.errors import HeroError, InputError
from hero_flwr.training.divergence import Diverged
from hero_flwr.training.memory_rows import distinct_labels

if TYPE_CHECKING:
    from hero_flwr.engine.client.site import Site

ERROR_LOG = "work/errors.log"


def require_allowed_kinds(reply: RecordDict, allow: Allow) -> None:
    """A user's subclass counts as the kind that it extends."""
    for name, stated in records.read_header(reply)["kinds"].items():
        kind = (kind_of(kind_named(stated)) or object).__name__
        if allow.carriers is not None and kind not in allow.carriers:
            raise InputError(
                f"it does not let out the carrier {name}, which is of the kind {kind}. "
                f"Its site.yaml has allow.carriers: [{', '.join(allow.carriers)}]"
            ).shareable()


def without_small_rows(reply: Parcel, passage: Passage) -> Parcel:
    """Before a codec or a mask hides which rows there are."""
    site = passage.site
    if site.allow.min_group > 1:
        states = [ClientState(site.state_folder, passage.request.load, site.cache), passage.state]
        _withhold_rows(reply, site, passage.request, states, site.allow.min_group)
    return reply


def without_small_groups(reply: RecordDict, site: "Site", request: Request, least: int) -> RecordDict:
    """Rows of small classes and scores of small tasks are withheld, also of what a mod has added."""
    header, carriers = records.unpack(reply)
    answer = parse(Answer, header)
    states = [ClientState(site.state_folder, number, site.cache) for number in {request.load, answer.state}]
    if request.exchange not in secure_sum.HANDLERS:
        _withhold_rows(carriers, site, request, states, least)
    sizes = Counter[tuple[str, str, int]]()
    for split, table, label, _, count in answer.counts:
        sizes[split, table, label] += count
    withheld = {
        "scores": [row if row[3] >= least else (*row[:2], 0, 0) for row in answer.scores],
        "precisions": [row if row[3] >= least else (*row[:2], None, 0) for row in answer.precisions],
        "measures": [row if row[5] >= least else (*row[:4], None, 0) for row in answer.measures],
        "counts": answer.counts if min(sizes.values(), default=0) >= least else [],
    }
    return records.pack(answer.model_copy(update=withheld).plain(), carriers)


def _withhold_rows(
    carriers: Parcel, site: "Site", request: Request, states: Sequence[Mapping[str, Any]], least: int
) -> None:
    """Models say nothing of single classes.

    No other carrier tells which of its numbers belong to a class, so none leaves while a class is small.
    """
    small = _small_classes(site, request, states, least) if carriers else []
    for name, carrier in carriers.items() if small else ():
        if isinstance(carrier, ClassRows):
            carriers[name] = carrier.select(~np.isin(carrier.classes, small))
        elif not isinstance(carrier, Weights | Factored | Sparse | Coded):
            raise InputError(
                f"it does not let out the carrier {name}, since one of its classes has fewer samples than "
                f"allow.min_group, {least}. Use a method that sends only models, prototypes or logits"
            ).shareable()


def _small_classes(site: "Site", request: Request, states: Sequence[Mapping[str, Any]], least: int) -> list[int]:
    """Those with too few samples in any shard that the site has trained on, or in its replay memory."""
    stream, small = site.stream, set()
    groups = [stream.labels("train", task) for task in stream.plan.met(site.client, request.stage)]
    groups += [distinct_labels(state["memory"]) for state in states if "memory" in state]
    for labels in groups:
        counts = np.bincount(labels) if labels.ndim == 1 else (labels == 1).sum(axis=0)
        small |= set(np.flatnonzero((counts > 0) & (counts < least)).tolist())
    return sorted(small)


def error_for_server(error: Exception, text: str, kit: Path, allow: Allow) -> str:
    """`text` may quote a cell or a file's name, so it goes to the site's log, under a mark that the server gets."""
    mark = secrets.token_hex(4)
    entry = f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} error {mark}: {text}\n"
    print(entry, file=sys.stderr, flush=True)
    try:
        (kit / ERROR_LOG).parent.mkdir(exist_ok=True)
        with (kit / ERROR_LOG).open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write(entry)
    except OSError:
        return f"it cannot write {ERROR_LOG}. Check its disk"
    if allow.error_text or (isinstance(error, HeroError) and error.is_shareable):
        return text
    if isinstance(error, Diverged):
        cause = "its training diverged, and a lower train.lr may help"
    elif isinstance(error, InputError):
        cause = "its data, its model or a setting cannot be used"
    else:
        cause = OUT_OF_GPU_MEMORY if text.startswith(OUT_OF_GPU_MEMORY) else type(error).__name__
    return f"{cause}. The details stay at the site, as error {mark} in its {ERROR_LOG}"
