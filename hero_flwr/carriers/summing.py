"""Carriers as whole numbers that can be added under a mask, and the way back from their sum.

A client multiplies its values by its weight, and rounds them to multiples of 2⁻³⁶ of the range. The weight travels
beside them, so the mean is the quotient of two sums. The numbers have 64 bits and wrap around.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hero_flwr.carriers.kinds import Arrays, Carrier, CarrierError, ClassRows, Coded, Factored, Samples, Sparse, Weights
from hero_flwr.carriers.model_state import INFINITE
from hero_flwr.carriers.parcels import Carriers

EXAMPLES, EQUAL, TOTAL, WITHHELD = "examples", "equal", "total", "withheld"
"""The rules of `Strategy.summed`. Any other is `carrier/array`, which names a weight."""
LEVELS = 2**36
MOST_WEIGHT = 2**26
"""Of all clients together. With `LEVELS` and a sign, that fits 64 bits."""
LEAST_WEIGHT = 1e-12
"""Of a named weight, for each sample."""
FINE = 2**44
"""A named weight may be tiny, so a second word holds what the first has rounded away, in such parts."""
TALLY = "tally"
"""The array that holds 1, which counts the clients and shows whether the masks are gone, and the clipped values."""
Table = tuple[np.ndarray, np.ndarray | None]
"""Values, and the mask of those that exist if some may not."""


def weight_source(rule: str) -> tuple[str, str] | None:
    """The carrier and the array that a rule names."""
    carrier, slash, array = rule.partition("/")
    return (carrier, array) if slash else None


def require_rule(rule: object, form: Carrier) -> None:
    if not isinstance(rule, str) or not (rule in (EXAMPLES, EQUAL, TOTAL) or weight_source(rule)):
        raise CarrierError(f"{rule!r} is not {EXAMPLES}, {EQUAL}, {TOTAL}, {WITHHELD} or carrier/array")
    if isinstance(form, Samples):
        raise CarrierError("the rows of different clients' Samples cannot be added")
    if rule == TOTAL and not isinstance(form, Arrays):
        raise CarrierError(f"only Arrays have a {TOTAL}")


@dataclass(frozen=True)
class Summand:
    """How one carrier is summed."""

    rule: str
    limit: float
    classes: int
    base: Carrier | None = None
    """The model that every client was sent. Only changes from it are summed, so what no client changes stays exact."""

    def encoded(self, carrier: Carrier, reply: Carriers, examples: int, clients: int) -> Coded:
        """Its shape shows nothing of the client. A client without samples adds zeros."""
        weight = self._weight(carrier, reply, examples)
        if (heaviest := np.max(weight)) * clients > MOST_WEIGHT:
            raise CarrierError(
                f"its weight is {heaviest:g}, and in a secure sum of {clients} clients the limit is "
                f"{MOST_WEIGHT // clients:,}. Use method.weighting=equal, or fewer clients in a round"
            )
        arrays, clipped = {"weight": self._words(np.sum(weight) * LEVELS * (np.ndim(weight) == 0), carrier)}, 0
        for name, (values, known) in self._tables(carrier).items():
            mass = weight if known is None else weight * known
            levels = self._levels(name, values) / (max(1, examples) if self.rule == TOTAL else 1)
            clipped += int(np.count_nonzero((np.abs(levels) > LEVELS) & (mass > 0)))
            arrays[_key(name, values)] = self._words(np.clip(levels, -LEVELS, LEVELS) * mass, carrier)
            if known is not None:
                arrays[f"weight:{name}"] = self._words(mass * LEVELS, carrier)
        return Coded(arrays | {TALLY: np.array([1, clipped], np.uint64)}, kind=type(carrier))

    def encoded_form(self, form: Carrier) -> Arrays:
        """The names, shapes and types that `encoded` gives for a carrier like `form`."""
        shapes: dict[str, tuple[int, ...]] = {"weight": ()}
        for name, (values, known) in self._tables(form).items():
            shapes |= {_key(name, values): values.shape} | ({} if known is None else {f"weight:{name}": known.shape})
        words = 1 + self._is_fine(form)
        arrays = {name: np.empty((words, *shape), np.uint64) for name, shape in shapes.items()}
        return Arrays(arrays | {TALLY: np.empty(2, np.uint64)})

    def decoded(self, total: Coded, form: Carrier) -> tuple[Carrier, np.ndarray]:
        """The mean or the total, and the summed weight: one number, or one for each of its class rows."""
        weight, tables = _number(total["weight"]) / LEVELS, {}
        for name, (like, known) in self._tables(form).items():
            mass = weight if known is None else _number(total[f"weight:{name}"]) / LEVELS
            levels = _number(total[_key(name, like)]) / (1 if self.rule == TOTAL else np.where(mass > 0, mass, 1))
            tables[name] = self._values(name, levels, like.dtype), mass
        kind = total.kind
        if issubclass(kind, ClassRows):
            rows, mass = tables["rows"]
            held = np.flatnonzero((mass > 0).any(axis=1))
            return kind.of(held, rows[held], mass[held] > 0), mass[held].max(axis=1, initial=0)
        arrays = {name: values for name, (values, _) in tables.items()}
        if issubclass(kind, Sparse):
            return kind.of(arrays, {name: mass.ravel() > 0 for name, (_, mass) in tables.items()}), weight
        for name in [name for name in arrays if name + INFINITE in arrays]:
            is_finite = tables[name][1] > 0
            for key, kept in ((name, is_finite), (name + INFINITE, ~is_finite)):
                arrays[key] = np.where(kept, arrays[key], 0).astype(arrays[key].dtype)
        return kind({name: values.reshape(form[name].shape) for name, values in arrays.items()}), weight

    def _weight(self, carrier: Carrier, reply: Carriers, examples: int) -> np.ndarray | float:
        if not (source := weight_source(self.rule)):
            return float(bool(examples) if self.rule == EQUAL else examples)
        given = reply[source[0]][source[1]].astype(np.float64).clip(min=0) * bool(examples)
        if given.shape != (carrier.classes.shape if isinstance(carrier, ClassRows) else ()):
            raise CarrierError(f"its weight {self.rule} must be one number, or for class rows one for each row")
        if not isinstance(carrier, ClassRows):
            return max(float(given), LEAST_WEIGHT * examples)
        by_class = np.zeros((self.classes, 1))
        by_class[carrier.classes, 0] = given
        return by_class

    def _tables(self, carrier: Carrier) -> Mapping[str, Table]:
        if isinstance(carrier, ClassRows):
            if (carrier.classes >= self.classes).any():
                raise CarrierError("it has a row for a class that does not exist")
            return {"rows": carrier.dense(self.classes)}
        if isinstance(carrier, Sparse):
            return {name: _filled(carrier, name) for name in carrier.names}
        if isinstance(carrier, Factored):
            names = [key.removesuffix(":s") for key in carrier.arrays if not key.endswith((":u", ":v"))]
            return {name: (_product(*carrier.parts(name)).ravel(), None) for name in names}
        signs = {name: carrier.arrays.get(name + INFINITE) for name in carrier.arrays}
        return {name: (carrier[name], None if sign is None else np.asarray(sign == 0)) for name, sign in signs.items()}

    def _levels(self, name: str, values: np.ndarray) -> np.ndarray:
        """A whole number is its own level."""
        start = self._start(name, values.shape)
        if values.dtype.kind == "f":
            return (values.astype(np.float64) - start) * (LEVELS / self.limit)
        return np.subtract(values.astype(np.int64), start.astype(np.int64)).astype(np.float64)

    def _values(self, name: str, levels: np.ndarray, dtype: np.dtype) -> np.ndarray:
        start = self._start(name, np.shape(levels))
        if dtype.kind == "f":
            return np.asarray(start + levels * (self.limit / LEVELS)).astype(dtype)
        whole = start.astype(np.int64)
        odd = whole & 1  # so that a tie is rounded to the even number
        rounded = np.asarray(np.add(whole - odd, np.rint(levels + odd).astype(np.int64)))
        return rounded if self.rule == TOTAL and dtype.kind != "b" else rounded.astype(dtype)

    def _start(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        if self.base is None:
            return np.zeros((), np.int8)
        if self.base[name].shape != shape:
            raise CarrierError(f"{name} has the shape {list(shape)}, not {list(self.base[name].shape)}")
        return self.base[name]

    def _is_fine(self, carrier: Carrier) -> bool:
        return weight_source(self.rule) is not None and not isinstance(carrier, ClassRows)

    def _words(self, numbers: np.ndarray | float, carrier: Carrier) -> np.ndarray:
        whole = np.rint(numbers)
        words = [whole, np.rint((numbers - whole) * FINE)] if self._is_fine(carrier) else [whole]
        return np.array(words).astype(np.int64).view(np.uint64)


def follows(form: Carrier, sent: list[Carrier | None]) -> bool:
    """Whether all clients were `sent` the one model `form`, so that it can be a `Summand.base`."""
    return isinstance(form, Weights) and all(
        one is not None and one.arrays.keys() == form.arrays.keys() and all(one[k] is form[k] for k in form.arrays)
        for one in sent
    )


def _key(name: str, values: np.ndarray) -> str:
    """A mask hides an array's type, so its name tells how it was scaled."""
    return f"{'real' if values.dtype.kind == 'f' else 'whole'}:{name}"


def _number(words: np.ndarray) -> np.ndarray:
    signed = words.view(np.int64).astype(np.float64)
    return np.asarray(signed[0] + signed[1:].sum(axis=0) / FINE)


def _filled(carrier: Sparse, name: str) -> Table:
    """With a row for each bit of the bitmap."""
    (positions, rows), length = carrier.parts(name), 8 * len(carrier[f"{name}:kept"])
    table, known = np.zeros((length, *rows.shape[1:]), rows.dtype), np.zeros((length, *[1] * (rows.ndim - 1)), bool)
    table[positions], known[positions] = rows, True
    return table, known


def _product(*parts: np.ndarray) -> np.ndarray:
    """By torch, whose threads are fixed, so that the bits are the same on every engine."""
    import torch

    if len(parts) == 1:
        return parts[0]
    left, values, right = map(torch.tensor, parts)
    return ((left * values) @ right).numpy()
