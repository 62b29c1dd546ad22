"""The kinds of carrier. Treat their arrays as read-only: one carrier may be on its way to many clients."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hero_flwr import bfloat16
from hero_flwr.carriers import trimming
from hero_flwr.carriers.model_state import arrays_of, as_array, load_arrays, mean_of
from hero_flwr.errors import RunError, listing
from hero_flwr.trees import class_at, class_path, storable

if TYPE_CHECKING:
    from torch import nn


class CarrierError(RunError):
    """A carrier is missing, malformed or not finite."""


@dataclass(frozen=True, eq=False)
class Carrier:
    arrays: dict[str, np.ndarray]
    version: str | None = None
    ids: ClassVar[tuple[str, ...]] = ()
    """Arrays that label the payload and are metered apart from it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "arrays", {name: as_array(value) for name, value in self.arrays.items()})

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.arrays:
            raise CarrierError(f"it has no array {name}, only {listing(list(self.arrays)) or 'none'}")
        return self.arrays[name]

    @property
    def nbytes(self) -> int:
        return sum(map(bfloat16.wire_bytes, self.arrays.values()))

    @property
    def values(self) -> list[str]:
        """The arrays that a lossy step may change. The others hold labels, counts, positions or settings."""
        floats = (name for name, array in self.arrays.items() if array.dtype.kind == "f" and array.ndim)
        return [name for name in floats if name not in self.ids and self._holds_values(name)]

    def _holds_values(self, name: str) -> bool:
        return True

    def cached(self, version: object) -> Self:
        """A carrier that a client keeps, and is sent again only when `version` has changed."""
        return replace(self, version=str(version))

    def check(self) -> None:
        for name, array in self.arrays.items():
            if array.dtype.kind not in "biuf":
                raise CarrierError(f"{name} has the type {array.dtype}, and only numbers can be sent")
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise CarrierError(f"{name} is not finite (NaN or infinity). Check the code that computes it")

    def check_like(self, other: "Carrier") -> None:
        """Require the kind, names, shapes and types of `other`."""
        self._check_kind(other)
        if self.arrays.keys() != other.arrays.keys():
            raise CarrierError(f"{listing(sorted(self.arrays.keys() ^ other.arrays.keys()), 4)} missing or extra")
        for name, expected in other.arrays.items():
            found = self.arrays[name]
            if (found.shape, found.dtype) != (expected.shape, expected.dtype):
                raise CarrierError(
                    f"{name} is {found.dtype}{list(found.shape)}, not {expected.dtype}{list(expected.shape)}"
                )

    def _check_kind(self, other: "Carrier") -> None:
        """A user's subclass of a kind passes for that kind."""
        if not isinstance(self, type(other)) or kind_of(type(self)) is not kind_of(type(other)):
            raise CarrierError(f"it is {type(self).__name__} where {type(other).__name__} was expected")


@storable
class Arrays(Carrier):
    """Any named arrays or numbers: synthetic samples, counts, a threshold."""

    @classmethod
    def of(cls, **arrays: Any) -> Self:
        return cls(arrays)

    def _holds_values(self, name: str) -> bool:
        """A vector or a small table may be a distribution or a range, which must arrive as it is."""
        return self.arrays[name].ndim > 1 and self.arrays[name].size >= 256


@storable
class Samples(Arrays):
    """Arrays with a row for each of some samples, however many: features, scores, gradients."""

    @property
    def count(self) -> int:
        return len(next(iter(self.arrays.values())))

    def check(self) -> None:
        super().check()
        lengths = {array.shape[:1] for array in self.arrays.values()}
        if len(lengths) != 1 or () in lengths:
            raise CarrierError("its arrays do not have one row for each sample")

    def check_like(self, other: Carrier) -> None:
        """Require the kind, names and types of `other`, and the shape of its rows."""
        found, expected = (type(c)({name: array[:0] for name, array in c.arrays.items()}) for c in (self, other))
        try:
            Carrier.check_like(found, expected)
        except CarrierError as error:
            raise CarrierError(str(error).replace("[0", "[rows")) from None


@storable
class Statistics(Arrays):
    """The counts and sums of each feature, from which sites with their own data agree on its scaling."""


@storable
class Weights(Carrier):
    """The parameters and buffers of a model or of a part, such as a head or a generator."""

    @classmethod
    def of(cls, module: "nn.Module") -> Self:
        """Parameters that were frozen when the model was built are not among them."""
        return cls(arrays_of(module))

    def _holds_values(self, name: str) -> bool:
        """A variance must stay positive, and a module's extra state may be anything."""
        return not name.endswith("running_var") and "_extra_state" not in name

    def load_into(self, module: "nn.Module") -> None:
        self.check_like(type(self)(arrays_of(module, values=False)))
        load_arrays(module, self.arrays)

    @classmethod
    def mean(cls, carriers: Sequence[Self], weights: Sequence[float] | None = None) -> Self:
        """Summed in the given order, in float64. Counters are rounded and keep their type, and constants stay exact.

        On a server, `aggregation.rule` may put the median or a trimmed mean in its place, and these take no weights.
        """
        models = [{name: carrier[name] for name in carriers[0].arrays} for carrier in carriers]
        if cut := trimming.cut_for(carriers):
            return cls(trimming.of_models(models, cut))
        shares = np.ones(len(carriers)) if weights is None else np.asarray(weights, np.float64)
        return cls(mean_of(models, shares / shares.sum()))


@storable
class AuxiliaryModel(Weights):
    """The small model that clients with different private models train together."""


@storable
class Factored(Carrier):
    """Named tensors, each whole or as the factors U [m, r], s [r] and Vᵀ [r, n] of its form [m, the rest]."""

    _FACTORS = (":u", ":s", ":v")

    @classmethod
    def of(cls, tensors: Mapping[str, Sequence[np.ndarray]]) -> Self:
        """Each tensor is given as `(whole,)` or as `(u, s, v)`."""
        arrays: dict[str, np.ndarray] = {}
        for name, parts in tensors.items():
            arrays |= dict(zip(cls._keys(name, whole=len(parts) == 1), parts, strict=True))
        return cls(arrays)

    @classmethod
    def whole(cls, module: "nn.Module") -> Self:
        """A copy of the module's parameters, none of them factored, without those that were built frozen."""
        saved = module.state_dict()
        return cls({name: as_array(parameter) for name, parameter in module.named_parameters() if name in saved})

    @classmethod
    def _keys(cls, name: str, whole: bool) -> list[str]:
        return [name] if whole else [name + factor for factor in cls._FACTORS]

    def _holds_values(self, name: str) -> bool:
        return not name.endswith(":s")

    def parts(self, name: str) -> tuple[np.ndarray, ...]:
        return tuple(self[key] for key in self._keys(name, whole=name in self.arrays))

    def check_like(self, other: Carrier) -> None:
        """Require the tensors that `other` holds whole. A rank is free, as long as it saves bytes."""
        forms = {}
        for name, whole in other.arrays.items():
            values = self.arrays.get(name + ":s")
            if values is None or whole.ndim < 2:
                forms[name] = whole
                continue
            rows, rank, columns = len(whole), values.size, math.prod(whole.shape[1:])
            if rank * (rows + columns + 1) >= whole.size:
                raise CarrierError(f"{name} has factors of rank {rank}, which are no smaller than the tensor")
            for key, shape in zip(self._keys(name, False), [(rows, rank), (rank,), (rank, columns)], strict=True):
                forms[key] = np.empty(shape, whole.dtype)
        super().check_like(type(other)(forms))
        for name in other.arrays.keys() - self.arrays.keys():
            u, s, v = (np.abs(part) for part in self.parts(name))  # these bounds keep the product finite
            if (u > 1).any() or (v > 1).any() or s.sum(dtype=np.float64) > np.finfo(s.dtype).max / 2:
                raise CarrierError(f"{name} has factors that are too large to be a singular value decomposition")


@storable
class Sparse(Carrier):
    """Some rows of named tensors, each as a bitmap of one bit a row and the rows that it marks."""

    @classmethod
    def of(cls, tensors: Mapping[str, Any], kept: Mapping[str, Any] | None = None) -> Self:
        """`kept` has a mask over each tensor's first axis. Without it, every row is kept."""
        arrays: dict[str, np.ndarray] = {}
        for name, tensor in tensors.items():
            mask = np.ones(len(tensor), bool) if kept is None else as_array(kept[name])
            arrays |= {f"{name}:kept": np.packbits(mask), f"{name}:rows": as_array(tensor)[mask]}
        return cls(arrays)

    @property
    def names(self) -> list[str]:
        return [key.removesuffix(":kept") for key in self.arrays if key.endswith(":kept")]

    def parts(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the kept rows, and these rows."""
        return np.flatnonzero(np.unpackbits(self[f"{name}:kept"])), self[f"{name}:rows"]

    @classmethod
    def mean(cls, carriers: Sequence[Self], weights: Sequence[float] | None = None) -> Self:
        """Each row's mean over the carriers that have it. It follows `aggregation.rule`, as `Weights.mean` does."""
        cut, means, sent = trimming.cut_for(carriers), {}, {}
        shares = np.ones(len(carriers)) if weights is None or cut else np.asarray(weights, np.float64)
        for name in carriers[0].names:
            form = carriers[0][f"{name}:rows"]
            known = np.stack([np.unpackbits(carrier[f"{name}:kept"]) for carrier in carriers]).astype(bool)
            tables = np.zeros((len(carriers) if cut else 1, known.shape[1], *form.shape[1:]))
            for number, carrier in enumerate(carriers):
                tables[number if cut else 0, known[number]] += shares[number] * carrier[f"{name}:rows"]
            if cut:
                mean = trimming.of_known(tables, np.broadcast_to(known.T, tables.T.shape).T, cut)
            else:
                mean = (tables[0].T / np.where(known.any(axis=0), shares @ known, 1)).T
            means[name], sent[name] = mean.astype(form.dtype), known.any(axis=0)
        return cls.of(means, sent)

    def check(self) -> None:
        super().check()
        if len(self.arrays) != 2 * len(self.names):
            raise CarrierError("it does not hold a bitmap and rows for each tensor")
        for name in self.names:
            bits, rows = self[f"{name}:kept"], self[f"{name}:rows"]
            if bits.dtype != np.uint8 or bits.ndim != 1 or rows.shape[:1] != (np.unpackbits(bits).sum(),):
                raise CarrierError(f"{name} does not have one row for each mark of its bitmap")

    def check_like(self, other: Carrier) -> None:
        """Require the kind, names, types and row shapes of `other`, and no row that it lacks."""
        found, expected = (
            type(c)({key: array[:0] if key.endswith(":rows") else array for key, array in c.arrays.items()})
            for c in (self, other)
        )
        try:
            Carrier.check_like(found, expected)
        except CarrierError as error:
            raise CarrierError(str(error).replace("[0", "[rows")) from None
        for name in self.names:
            if (self[f"{name}:kept"] & ~other[f"{name}:kept"]).any():
                raise CarrierError(f"{name} marks a row that does not exist")


@storable
class ClassRows(Carrier):
    """One vector for each of some classes. A class that is absent has no row, never a zero one."""

    ids = ("classes", "known")

    @classmethod
    def of(cls, classes: Any, rows: Any, known: Any = None) -> Self:
        """`known` marks the entries that mean something. It travels only if some do not."""
        partial = known is not None and not known.all()
        return cls(
            {"classes": as_array(classes).astype(np.int64), "rows": rows} | ({"known": known} if partial else {})
        )

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls.of([], np.zeros((0, width), np.float32))

    @property
    def classes(self) -> np.ndarray:
        return self["classes"]

    @property
    def rows(self) -> np.ndarray:
        return self["rows"]

    @property
    def known(self) -> np.ndarray:
        return self.arrays.get("known", np.ones(self.rows.shape, bool))

    def select(self, keep: np.ndarray) -> Self:
        return self.of(self.classes[keep], self.rows[keep], self.known[keep])

    def dense(self, classes: int) -> tuple[np.ndarray, np.ndarray]:
        """A [classes, width] table and the mask of its entries that exist."""
        table = np.zeros((classes, self.rows.shape[1]), self.rows.dtype)
        known = np.zeros(table.shape, bool)
        table[self.classes], known[self.classes] = self.rows, self.known
        return table, known

    @classmethod
    def mean(cls, carriers: Sequence[Self], weights: Sequence[np.ndarray] | None = None) -> Self:
        """Each class's mean over the carriers that have it. `weights` has a number for each of their rows.

        It follows `aggregation.rule`, as `Weights.mean` does.
        """
        if cut := trimming.cut_for(carriers):
            return cls._trimmed(carriers, cut)
        classes = np.unique(np.concatenate([carrier.classes for carrier in carriers]))
        total, mass = np.zeros((2, len(classes), carriers[0].rows.shape[1]))
        for number, carrier in enumerate(carriers):
            share = carrier.known * (1.0 if weights is None else weights[number][:, None])
            positions = np.searchsorted(classes, carrier.classes)
            total[positions] += share * carrier.rows
            mass[positions] += share
        return cls.of(classes, (total / np.where(mass > 0, mass, 1)).astype(carriers[0].rows.dtype), mass > 0)

    @classmethod
    def _trimmed(cls, carriers: Sequence[Self], cut: trimming.Cut) -> Self:
        labels = np.concatenate([carrier.classes for carrier in carriers])
        rows, known = (np.concatenate([getattr(carrier, part) for carrier in carriers]) for part in ("rows", "known"))
        classes = np.unique(labels)
        table, exists = (np.zeros((len(classes), rows.shape[1]), kind) for kind in (carriers[0].rows.dtype, bool))
        for position, label in enumerate(classes):
            held = labels == label
            table[position], exists[position] = trimming.of_known(rows[held], known[held], cut), known[held].any(axis=0)
        return cls.of(classes, table, exists)

    def updated(self, newer: Self) -> Self:
        """The rows of `newer`, and the last row of every class that it lacks."""
        return self.mean([self.select(~np.isin(self.classes, newer.classes)), newer])

    def check(self) -> None:
        super().check()
        if self.classes.ndim != 1 or self.classes.dtype != np.int64 or (self.classes < 0).any():
            raise CarrierError("classes is not a list of class ids")
        if self.rows.ndim != 2 or not len(self.rows) == len(self.classes) == len(set(self.classes.tolist())):
            raise CarrierError(f"rows of shape {list(self.rows.shape)} are not one for each distinct class")
        if self.known.shape != self.rows.shape or self.known.dtype != bool or self.arrays.keys() - {"rows", *self.ids}:
            raise CarrierError("it holds more than classes, rows and a mask of the rows' shape")

    def check_like(self, other: Carrier) -> None:
        """Require the kind, width and type of `other`. The number of rows is free."""
        self._check_kind(other)
        Arrays.of(row=np.empty(self.rows.shape[1], self.rows.dtype)).check_like(
            Arrays.of(row=np.empty(other["rows"].shape[1], other["rows"].dtype))
        )


@storable
class Prototypes(ClassRows):
    """A feature vector for each class."""


@storable
class Logits(ClassRows):
    """A vector over all classes for each class."""


@dataclass(frozen=True, eq=False)
class Coded(Carrier):
    """A carrier of `kind` as it travels under a codec or a mask. No method sees one."""

    kind: type[Carrier] = Arrays


CODED = "+coded"
"""What follows the kind's name in a message that holds it as `Coded`."""
KINDS: Mapping[str, type[Carrier]] = {
    kind.__name__: kind
    for kind in (Arrays, Samples, Statistics, Weights, AuxiliaryModel, Factored, Sparse, ClassRows, Prototypes, Logits)
}


def kind_of(cls: type) -> type[Carrier] | None:
    """The nearest of `KINDS` that `cls` is or extends."""
    return next((base for base in cls.__mro__ if KINDS.get(base.__name__) is base), None)


def kind_name(carrier: Carrier) -> str:
    """How a message names a carrier's class. A user's subclass goes by its file and name."""
    if isinstance(carrier, Coded):
        return kind_name(carrier.kind({})) + CODED
    cls = type(carrier)
    if cls is kind_of(cls):
        return cls.__name__
    if extra := [field.name for field in fields(carrier) if field.name not in ("arrays", "version")]:
        raise CarrierError(f"{cls.__name__} has the field {extra[0]}, and only `arrays` travel. Put it among them")
    if (path := class_path(cls)) is None:
        raise CarrierError(f"the other side could not find the class {cls.__name__}. Define it at the top of a file")
    return path


def kind_named(name: str) -> type[Carrier]:
    """The inverse of `kind_name`, and for `Coded` the kind within. It imports nothing, and gives only a carrier."""
    name = name.removesuffix(CODED)
    found = KINDS.get(name) or class_at(name)
    if found is None or kind_of(found) is None:
        raise CarrierError(
            f"the kind {name[:80]!r} is not one of {', '.join(KINDS)}, or a subclass that the method's file imports"
        )
    return found
