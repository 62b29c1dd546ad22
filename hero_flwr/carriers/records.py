"""Carriers as the content of a Flower message: one record of arrays, and one with a JSON header."""

import io
import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from flwr.common.constant import SType

from hero_flwr import bfloat16
from hero_flwr.carriers.kinds import CarrierError
from hero_flwr.carriers.parcels import Carriers, Parcel, assemble, flatten

MAX_HEADER = 4 << 20
FORMS = 512
"""How many pairs of shape and type are remembered with their .npy headers."""
Encoded = dict[int, tuple[np.ndarray, Array]]


def pack(header: Mapping[str, Any], carriers: Carriers, encoded: Encoded | None = None) -> RecordDict:
    """Messages that share `encoded` serialize an array once, however many clients it goes to."""
    encoded = {} if encoded is None else encoded
    arrays, kinds = flatten(carriers)
    for array in arrays.values():
        if id(array) not in encoded:
            encoded[id(array)] = (array, _encode(array))  # holding the array keeps its id its own
    text = json.dumps({**header, "kinds": kinds}, separators=(",", ":"), allow_nan=False)
    record = ArrayRecord({name: encoded[id(array)][1] for name, array in arrays.items()})
    return RecordDict({"arrays": record, "config": ConfigRecord({"header": text})})


def _encode(array: np.ndarray) -> Array:
    """bfloat16 travels as an .npy buffer of uint16, under its own name."""
    if bfloat16.is_marked(array):
        return Array(bfloat16.NAME, array.shape, SType.NUMPY, _npy(bfloat16.to_bits(array)))
    return Array(str(array.dtype), array.shape, SType.NUMPY, _npy(array))


def _npy(array: np.ndarray) -> bytes:
    """What `np.save` writes, in one copy where that takes two."""
    return b"".join([_header(array.shape, array.dtype.str), np.ravel(array).data])


@lru_cache(maxsize=FORMS)
def _header(shape: tuple[int, ...], dtype: str) -> bytes:
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": dtype, "fortran_order": False, "shape": shape})
    return stream.getvalue()


@lru_cache(maxsize=FORMS)
def _read_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """NumPy compiles a header to read it, which takes longer than copying most arrays."""
    stream = io.BytesIO(header)
    np.lib.format.read_magic(stream)
    return np.lib.format.read_array_header_1_0(stream)


def widened(record: ArrayRecord) -> ArrayRecord:
    """With float32 in the place of bfloat16, for code that reads the arrays through Flower."""
    return ArrayRecord(
        {
            name: Array(_decode(name, array).view(np.float32)) if array.dtype == bfloat16.NAME else array
            for name, array in record.items()
        }
    )


def narrowed(record: ArrayRecord, like: ArrayRecord) -> ArrayRecord:
    """The inverse of `widened(like)`. An array that is not finite stays as it is, for its receiver to refuse."""
    arrays = dict(record)
    for name in [name for name in record if name in like and like[name].dtype == bfloat16.NAME]:
        if np.isfinite(values := _decode(name, record[name])).all():
            arrays[name] = _encode(values.astype(bfloat16.DTYPE))
    return ArrayRecord(arrays)


def read_header(content: RecordDict) -> dict[str, Any]:
    try:
        text = content.config_records["config"]["header"]
        header = json.loads(text) if isinstance(text, str) and len(text) <= MAX_HEADER else None
    except (KeyError, ValueError, RecursionError):
        header = None
    kinds = header.get("kinds") if isinstance(header, dict) else None
    if header is None or not isinstance(kinds, dict) or not all(isinstance(kind, str) for kind in kinds.values()):
        raise CarrierError("it has no readable header")
    return header


def unpack(content: RecordDict) -> tuple[dict[str, Any], Parcel]:
    header = read_header(content)
    if "arrays" not in content.array_records:
        raise CarrierError("it has no record of arrays")
    arrays = {name: _decode(name, array) for name, array in content.array_records["arrays"].items()}
    return header, assemble(arrays, header["kinds"])


def _decode(name: str, array: Array) -> np.ndarray:
    """Read an .npy buffer, allocating no more than it really holds."""
    try:
        start = 10 + int.from_bytes(array.data[8:10], "little")  # after the magic string, a length and the header
        shape, fortran, dtype = _read_header(array.data[:start])
        is_halved = array.dtype == bfloat16.NAME
        claimed = "uint16" if is_halved else array.dtype
        if (shape, str(dtype)) != (tuple(array.shape), claimed) or dtype.kind not in "biuf" or fortran:
            raise ValueError("it is not the plain numeric array that it claims to be")
        if len(array.data) - start != math.prod(shape) * dtype.itemsize:
            raise ValueError("its length does not match its shape")
        values = np.frombuffer(array.data, dtype, offset=start).reshape(shape)
        return bfloat16.from_bits(values) if is_halved else values.copy()
    except Exception as error:  # numpy's header parser raises several kinds
        raise CarrierError(f"the array {name[:80]!r} cannot be read: {error}") from None
