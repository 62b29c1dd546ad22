"""Carriers as the content of a Flower message: one record of arrays, and one with a JSON header."""

import io
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

from hero_flwr.carriers.kinds import CarrierError
from hero_flwr.carriers.parcels import Carriers, Parcel, assemble, flatten

MAX_HEADER = 4 << 20
Encoded = dict[int, tuple[np.ndarray, Array]]


def pack(header: Mapping[str, Any], carriers: Carriers, encoded: Encoded | None = None) -> RecordDict:
    """Messages that share `encoded` serialize an array once, however many clients it goes to."""
    encoded = {} if encoded is None else encoded
    arrays, kinds = flatten(carriers)
    for array in arrays.values():
        if id(array) not in encoded:
            encoded[id(array)] = (array, Array(array))  # holding the array keeps its id its own
    text = json.dumps({**header, "kinds": kinds}, separators=(",", ":"), allow_nan=False)
    record = ArrayRecord({name: encoded[id(array)][1] for name, array in arrays.items()})
    return RecordDict({"arrays": record, "config": ConfigRecord({"header": text})})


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
        stream = io.BytesIO(array.data)
        np.lib.format.read_magic(stream)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
        if (shape, str(dtype)) != (tuple(array.shape), array.dtype) or dtype.kind not in "biuf" or fortran:
            raise ValueError("it is not the plain numeric array that it claims to be")
        if len(array.data) - stream.tell() != math.prod(shape) * dtype.itemsize:
            raise ValueError("its length does not match its shape")
        return np.frombuffer(array.data, dtype, offset=stream.tell()).reshape(shape).copy()
    except Exception as error:  # numpy's header parser raises several kinds
        raise CarrierError(f"the array {name[:80]!r} cannot be read: {error}") from None
