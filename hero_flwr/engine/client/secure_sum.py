"""A client's part in a secure sum, by SecAgg+ (Bell et al., 2020). The server's is in `engine/server/secure_sum.py`.

The secrets of one attempt are in one file beside the client's state, and in none of its versions. So a repeated request
finds them and gets the same reply, while a new attempt replaces them and no checkpoint depends on them.
"""

import hashlib
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hero_flwr import files, trees
from hero_flwr.carriers import Arrays, Carrier, CarrierError, Parcel, summing
from hero_flwr.engine.client.passage import Passage
from hero_flwr.engine.common import masks
from hero_flwr.engine.common.masks import KEYS, ORDER, SHARES, UNMASK, as_rows
from hero_flwr.engine.common.protocol import EVAL
from hero_flwr.errors import RunError
from hero_flwr.flower_internals import secret_sharing

FILE = "sum-keys.safetensors"
Attempt = dict[str, Any]


def _keys(passage: Passage) -> Parcel:
    """One key pair seals the shares for other clients, and one makes the masks."""
    asked = passage.received[KEYS]
    attempt = _stored(passage)
    if not np.array_equal(attempt.get("id", ()), asked["attempt"]):
        private, public = zip(secret_sharing.key_pair(), secret_sharing.key_pair(), strict=True)
        attempt = {
            "id": asked["attempt"],
            "private": as_rows(private, secret_sharing.PRIVATE_KEY_BYTES),
            "public": as_rows(public, masks.PUBLIC_KEY_BYTES),
            "seed": np.frombuffer(secrets.token_bytes(masks.SEED_BYTES), np.uint8),
        }
        _store(passage, attempt)
    return Parcel({KEYS: Arrays.of(public=attempt["public"])})


def _shares(passage: Passage) -> Parcel:
    """For each holder, the client among them, a sealed share of the seed and of the masks' private key."""
    asked = passage.received[SHARES]
    attempt = _current(passage, asked)
    if _is_first(attempt, SHARES, asked["holders"], asked["public"], asked["threshold"]):
        holders, threshold = asked["holders"].tolist(), int(asked["threshold"])
        if not 2 <= threshold <= len(holders) or len(set(holders)) < max(masks.FEWEST, len(holders)):
            raise RunError("it was asked to share its keys among too few clients").shareable()
        seeds, keys = (
            secret_sharing.create_shares(secret.tobytes(), threshold, len(holders))
            for secret in (attempt["seed"], attempt["private"][1])
        )
        own = secret_sharing.load_private_key(attempt["private"][0].tobytes())
        sealed = [
            secret_sharing.encrypt(secret_sharing.agreed_key(own, public.tobytes()), _number(passage) + seed + key)
            for public, seed, key in zip(asked["public"][:, 0], seeds, keys, strict=True)
        ]
        attempt["holders"] = dict(zip(holders, asked["public"], strict=True))
        attempt["sealed"] = as_rows(sealed, masks.SEALED_BYTES)
        _store(passage, attempt)
    return Parcel({SHARES: Arrays.of(sealed=attempt["sealed"])})


def _unmask(passage: Passage) -> Parcel:
    """A share of the seed of each survivor, and of the key of each dropout. The client then forgets its secrets."""
    asked = passage.received[UNMASK]
    attempt = _current(passage, asked)
    if _is_first(attempt, UNMASK, asked["owners"], asked["survived"]):
        survived = dict(zip(asked["owners"].tolist(), asked["survived"].tolist(), strict=True))
        if len(survived) < len(asked["owners"]):
            raise RunError("it was asked for two shares of one client").shareable()
        if sum(survived.values()) < masks.FEWEST or not survived.get(passage.site.client):
            raise RunError(f"it unmasks only a sum of itself and {masks.FEWEST - 1} or more others").shareable()
        own, shares = secret_sharing.load_private_key(attempt["private"][0].tobytes()), []
        for (owner, is_alive), sealed in zip(survived.items(), asked["sealed"], strict=True):
            key = secret_sharing.agreed_key(own, attempt["holders"][owner][0].tobytes())
            opened = secret_sharing.decrypt(key, sealed.tobytes())
            if int.from_bytes(opened[:4]) != owner:
                raise RunError(f"it was given a share as client {owner}'s that is not").shareable()
            shares.append(opened[4 : 4 + masks.SHARE_BYTES] if is_alive else opened[4 + masks.SHARE_BYTES :])
        attempt = {"id": attempt["id"], UNMASK: attempt[UNMASK], "revealed": as_rows(shares, masks.SHARE_BYTES)}
        _store(passage, attempt)
    return Parcel({UNMASK: Arrays.of(shares=attempt["revealed"])})


HANDLERS: Mapping[str, Callable[[Passage], Parcel]] = {KEYS: _keys, SHARES: _shares, UNMASK: _unmask}
"""The protocol's own exchanges, which no method sees."""


def received(carriers: Parcel, passage: Passage) -> Parcel:
    """Take out the order to mask, and keep it for `masked`. A stage's end deletes what an attempt has left."""
    request = passage.request
    if not passage.config.privacy.secure_sum:
        return carriers
    if request.exchange == EVAL and request.save is not None:
        for path in passage.site.state_folder.glob(f"*{FILE}*"):
            path.unlink(missing_ok=True)
    if ORDER in carriers:
        order = carriers[ORDER]
        _store(passage, _current(passage, order) | {"order": order.arrays, "save": request.save})
    return Parcel({name: carrier for name, carrier in carriers.items() if name != ORDER})


def masked(reply: Parcel, passage: Passage) -> Parcel:
    """Under `privacy.secure_sum`, no carrier leaves without a mask."""
    if not passage.config.privacy.secure_sum or not reply:
        return reply
    attempt, client = _stored(passage), passage.site.client
    order = masks.Order(clients=0, rules={})
    if attempt.get("save") == passage.request.save:
        order = masks.Order.model_validate_json(attempt["order"]["order"].tobytes())
    rules = order.rules
    weights = {source[0] for source in map(summing.weight_source, rules.values()) if source}
    if undeclared := sorted(reply.keys() - rules.keys() - weights):
        raise RunError(
            f"it would send the carrier {undeclared[0]} without a mask in the exchange {passage.request.exchange}. "
            "Name it in the strategy's `summed`"
        ).shareable()
    plain = {}
    for name in (name for name, rule in rules.items() if rule != summing.WITHHELD):
        base = passage.received[name] if name in order.updates else None
        summand = summing.Summand(rules[name], passage.config.privacy.sum_range, _classes(passage), base)
        try:
            plain[name] = summand.encoded(reply[name], reply, passage.examples, order.clients)
        except CarrierError as error:
            raise CarrierError(f"in the carrier {name}, {error}").shareable() from None
    vector, peers = masks.joined(plain), attempt["order"]["peers"]
    others = {peer: attempt["holders"][peer][1].tobytes() for peer in peers.tolist() if peer != client}
    if len(others) < masks.FEWEST - 1:
        raise RunError("it was asked to mask its reply with too few other clients").shareable()
    if _is_first(attempt, ORDER, vector, peers):
        _store(passage, attempt)
    masks.apply_own_mask(vector, attempt["seed"].tobytes())
    masks.apply_pair_masks(vector, client, attempt["private"][1].tobytes(), others)
    return Parcel(masks.split(vector, plain))


def _is_first(attempt: Attempt, step: str, *arrays: np.ndarray) -> bool:
    """Note what a step is answered from. Two different answers under one attempt's secrets would give them away."""
    total = hashlib.sha256()
    for array in arrays:
        total.update(np.ravel(array).data)
    is_first = step not in attempt
    if attempt.setdefault(step, total.hexdigest()) != total.hexdigest():
        cause = "its training gave another result when repeated" if step == ORDER else f"{step} came in two forms"
        raise RunError(f"it does not use its keys twice, and {cause}").shareable()
    return is_first


def _current(passage: Passage, asked: Carrier) -> Attempt:
    attempt = _stored(passage)
    is_spent = "revealed" in attempt and passage.request.exchange != UNMASK
    if is_spent or not np.array_equal(attempt.get("id", ()), asked["attempt"]):
        raise RunError("it no longer has the keys of this secure sum").shareable()
    return attempt


def _stored(passage: Passage) -> Attempt:
    path = _path(passage)
    return trees.loads(path.read_bytes(), path) if path.exists() else {}


def _store(passage: Passage, attempt: Attempt) -> None:
    files.write_bytes(_path(passage), trees.dumps(attempt), passage.site.durable)


def _path(passage: Passage) -> Path:
    return passage.site.state_folder / FILE


def _number(passage: Passage) -> bytes:
    return passage.site.client.to_bytes(4)


def _classes(passage: Passage) -> int:
    return len(passage.site.stream.plan.class_names)
