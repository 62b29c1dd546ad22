"""What both ends of a secure sum share: the names of its messages, and the masks."""

import base64
from collections.abc import Iterable, Mapping

import numpy as np

from hero_flwr.carriers.kinds import Coded
from hero_flwr.engine.common.protocol import Header, Text

KEYS, SHARES, UNMASK = "sum-keys", "sum-shares", "sum-unmask"
"""The protocol's exchanges, each with one carrier of the same name. The method's own exchange precedes the last."""
ORDER = "sum-order"
"""The carrier that tells a client how to mask its reply to the method's exchange."""
FEWEST = 3
"""Of two clients, each could work out the other's part from the sum."""
ATTEMPT_BYTES, SEED_BYTES, PUBLIC_KEY_BYTES, SHARE_BYTES, SEALED_BYTES = 16, 48, 215, 68, 268
"""A seed is as long as a private key, so that both kinds of share have one length."""
_BLOCK = 2**15


class Order(Header):
    clients: int
    rules: dict[Text, Text]
    updates: tuple[Text, ...] = ()
    """The carriers that are summed as changes from the one that was received."""


def as_rows(items: Iterable[bytes], width: int) -> np.ndarray:
    return np.frombuffer(b"".join(items), np.uint8).reshape(-1, width)


def joined(carriers: Mapping[str, Coded]) -> np.ndarray:
    """All their numbers as one new vector, in an order that depends only on their names."""
    return np.concatenate([carriers[name][key].ravel() for name, key in _order(carriers)])


def split(vector: np.ndarray, like: Mapping[str, Coded]) -> dict[str, Coded]:
    arrays: dict[str, dict[str, np.ndarray]] = {name: {} for name in like}
    start = 0
    for name, key in _order(like):
        array = like[name][key]
        arrays[name][key], start = vector[start : start + array.size].reshape(array.shape), start + array.size
    return {name: Coded(arrays[name], kind=like[name].kind) for name in like}


def _order(carriers: Mapping[str, Coded]) -> list[tuple[str, str]]:
    return sorted((name, key) for name, carrier in carriers.items() for key in carrier.arrays)


def apply_own_mask(vector: np.ndarray, seed: bytes, remove: bool = False) -> None:
    _apply(vector, seed[:32], subtract=remove)


def apply_pair_masks(vector: np.ndarray, client: int, private: bytes, others: Mapping[int, bytes]) -> None:
    """`others` has public keys. Of each pair, one client adds the mask and the other subtracts it."""
    from hero_flwr.flower_internals import secret_sharing

    own = secret_sharing.load_private_key(private)
    for other, public in others.items():
        _apply(vector, base64.urlsafe_b64decode(secret_sharing.agreed_key(own, public)), subtract=client > other)


def _apply(vector: np.ndarray, key: bytes, subtract: bool) -> None:
    """The mask is ChaCha20's key stream. A key serves for one mask only, so the nonce is zero."""
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

    stream, zeros = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor(), memoryview(bytes(8 * _BLOCK))
    for start in range(0, len(vector), _BLOCK):
        part = vector[start : start + _BLOCK]
        (np.subtract if subtract else np.add)(part, np.frombuffer(stream.update(zeros[: part.nbytes]), "<u8"), out=part)
