"""Codecs, each of which turns one array of float32 values into fewer bytes and back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hero_flwr import lookup
from hero_flwr.carriers.kinds import CarrierError
from hero_flwr.errors import InputError


class Codec:
    """The base of a codec. By itself it changes nothing."""

    needs_update: bool = False
    """Whether it suits only differences, as one does that drops values. It is then given nothing else, and what it
    drops of a model's update is added to the next."""

    def encode(self, values: np.ndarray, rng: np.random.Generator) -> Mapping[str, Any]:
        """The named arrays that travel in the place of `values`."""
        return {"values": values}

    def decode(self, parts: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        """An array of `shape` that is close to what was encoded."""
        return parts["values"]


class Float16(Codec):
    def encode(self, values: np.ndarray, rng: np.random.Generator) -> Mapping[str, Any]:
        if np.abs(values).max() > np.finfo(np.float16).max:
            raise CarrierError("it has a value beyond 65,504, which fp16 cannot hold. Use int8, or a lower train.lr")
        return {"values": values.astype(np.float16)}


class Int8(Codec):
    """255 even steps up to the array's largest magnitude. Rounding is stochastic, and so has no bias."""

    def encode(self, values: np.ndarray, rng: np.random.Generator) -> Mapping[str, Any]:
        largest = np.abs(values).max()
        steps = np.floor(values / (largest or 1) * 127 + rng.random(values.shape, np.float32))
        return {"steps": steps.clip(-127, 127).astype(np.int8), "largest": largest}

    def decode(self, parts: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        return parts["steps"] / np.float32(127) * parts["largest"]


class TopK(Codec):
    """The values of the largest magnitude, with their positions as a list or as a bitmap, whichever is smaller."""

    needs_update = True

    def __init__(self, share: float) -> None:
        self.share = share

    def encode(self, values: np.ndarray, rng: np.random.Generator) -> Mapping[str, Any]:
        flat, count = values.ravel(), max(1, math.ceil(self.share * values.size - 1e-9))
        sizes = np.abs(flat)
        least = np.partition(sizes, -count)[-count]
        kept = sizes > least
        kept[np.flatnonzero(sizes == least)[: count - kept.sum()]] = True  # ties go to the first, on every machine
        positions, bitmap = np.flatnonzero(kept).astype(np.min_scalar_type(flat.size)), np.packbits(kept)
        where = {"bitmap": bitmap} if bitmap.nbytes < positions.nbytes else {"positions": positions}
        return {"values": flat[kept], **where}

    def decode(self, parts: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        flat = np.zeros(math.prod(shape), np.float32)
        positions = np.flatnonzero(np.unpackbits(parts["bitmap"])) if "bitmap" in parts else parts["positions"]
        flat[positions] = parts["values"].reshape(positions.shape)
        return flat.reshape(shape)


def codec_for(name: str, topk: float) -> Codec:
    """`name` is a value of `codec.up` or `codec.down`."""
    if not lookup.is_reference(name):
        return {"none": Codec(), "fp16": Float16(), "int8": Int8(), "topk": TopK(topk)}[name]
    codec = lookup.load(name)
    if not isinstance(codec, Codec):
        raise InputError(f"{name} is no codec. Extend hero_flwr.carriers.Codec, and name an instance of your class.")
    return codec
