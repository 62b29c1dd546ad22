"""A carrier through a codec and back. Only its values pass through it, as an update wherever both sides have a base.

An encoded array travels as its codec's parts, each named `#part#u#type#shape#name`, with `v` for `u` if it holds the
values themselves and no update.
"""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from hero_flwr import bfloat16
from hero_flwr.carriers.codecs import Codec
from hero_flwr.carriers.kinds import Carrier, CarrierError, ClassRows, Coded, Weights

Named = dict[str, np.ndarray]
_TYPES: Mapping[str, np.dtype] = {bfloat16.NAME: bfloat16.DTYPE} | {
    name: np.dtype(name) for name in ("float16", "float32", "float64")
}


def encode(
    carrier: Carrier, codec: Codec, base: Carrier | None, rng: np.random.Generator, owed: Named | None = None
) -> Carrier:
    """`base` is a carrier that the other side has too. With nothing to encode, the carrier is returned as it is.

    `owed` is what earlier updates have lost. It is added to this one, and replaced by what this one loses.
    """
    starts, arrays = _starts(type(carrier), carrier.arrays, base, codec), Named()
    chosen = {name for name in carrier.values if carrier[name].size and not _are_whole(carrier[name])}
    for name, array in carrier.arrays.items():
        start = starts.get(name)
        start = start if start is not None and start.shape == array.shape else None
        if name not in chosen or (start is None and (codec.needs_update or type(codec) is Codec)):
            arrays[name] = array
            continue
        values = np.array(array if start is None else array - start, np.float32)
        if owed is not None and name in owed and owed[name].shape == values.shape:
            values += owed[name]
        try:
            parts = {part: np.asarray(value) for part, value in codec.encode(values.copy(), rng).items()}
        except CarrierError as error:
            raise CarrierError(f"{name} cannot be encoded: {error}") from None
        if owed is not None:
            owed[name] = values - _decoded(codec, parts, array.shape, name)
        kind = bfloat16.NAME if bfloat16.is_marked(array) else array.dtype.name
        form = f"{'v' if start is None else 'u'}#{kind}#{'x'.join(map(str, array.shape))}#{name}"
        arrays |= {f"#{part}#{form}": value for part, value in parts.items()}
    return carrier if arrays.keys() == carrier.arrays.keys() else Coded(arrays, kind=type(carrier))


def decode(carrier: Carrier, codec: Codec, base: Carrier | None, most_bytes: float = math.inf) -> Carrier:
    """The inverse of `encode`. It refuses what is malformed, or would unfold to more than `most_bytes`."""
    if not isinstance(carrier, Coded):
        return carrier
    arrays, forms = Named(), defaultdict[tuple[str, ...], Named](dict)
    for key, array in carrier.arrays.items():
        if not key.startswith("#"):
            arrays[key] = array
        elif len(fields := key.split("#", 5)) == 6:
            arrays[fields[5]] = forms[tuple(fields[2:])][fields[1]] = array
        else:
            raise CarrierError(f"{key[:80]!r} names no part of an encoded array")
    starts = _starts(carrier.kind, arrays, base, codec)
    for (meaning, kind, sizes, name), parts in forms.items():
        if kind not in _TYPES or len(sizes) > 80 or not all(map(str.isdecimal, sizes.split("x"))):
            raise CarrierError(f"{name[:80]} is encoded with an unknown type or shape")
        shape = tuple(map(int, sizes.split("x")))
        if (most_bytes := most_bytes - math.prod(shape) * _TYPES[kind].itemsize) < 0:
            raise CarrierError("it unfolds to more than faults.max_reply_mb")
        if meaning == "u" and (name not in starts or starts[name].shape != shape):
            raise CarrierError(f"{name[:80]} is an update of something that was not sent")
        values = _decoded(codec, parts, shape, name)
        arrays[name] = (starts[name] + values if meaning == "u" else values).astype(_TYPES[kind])
    decoded = carrier.kind(arrays)
    decoded.check()
    return decoded


def _decoded(codec: Codec, parts: Named, shape: tuple[int, ...], name: str) -> np.ndarray:
    try:
        values = np.asarray(codec.decode(parts, shape), np.float32)
    except Exception as error:  # the parts come from the other side, and the codec may be anyone's
        raise CarrierError(f"{name[:80]} cannot be decoded: {type(error).__name__}: {error}") from None
    if values.shape != shape:
        raise CarrierError(f"{name[:80]} is decoded to the shape {list(values.shape)}, not {list(shape)}")
    return values


def _starts(kind: type[Carrier], arrays: Named, base: Carrier | None, codec: Codec) -> Mapping[str, np.ndarray]:
    """What the arrays are updates of. Class rows are computed anew each round, so they are updates only of need."""
    if issubclass(kind, Weights) and isinstance(base, Weights):
        return base.arrays
    if issubclass(kind, ClassRows) and isinstance(base, ClassRows) and codec.needs_update:
        row_of = {label: row for row, label in enumerate(base.classes.tolist())}
        labels = np.ravel(arrays.get("classes", ())).tolist()
        if row_of.keys() >= set(labels):
            return {"rows": base.rows[[row_of[label] for label in labels]]}
    return {}


def _are_whole(array: np.ndarray) -> bool:
    """Labels and counts may be held as floats. Most arrays show at their start that they are neither."""
    return all(np.array_equal(part, np.rint(part)) for part in (array.flat[:16], array))
