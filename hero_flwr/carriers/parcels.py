"""The carriers of one message, and their form as a NumPyClient's list of arrays."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from hero_flwr.carriers.kinds import CODED, Carrier, CarrierError, Coded, kind_name, kind_named, kind_of

Carriers = Mapping[str, Carrier]
_NAME = re.compile(r"[A-Za-z][\w-]{0,63}")


class Parcel(dict[str, Any]):
    """Carriers that have arrived, by name."""

    def __missing__(self, name: str) -> NoReturn:
        raise CarrierError(f"the message has no carrier {name}, only: {', '.join(self) or 'none'}")


class Reply(Parcel):
    """One client's carriers, and the number of samples that it trained on."""

    def __init__(self, client: int, examples: int, carriers: Carriers) -> None:
        super().__init__(carriers)
        self.client = client
        self.examples = examples

    def __missing__(self, name: str) -> NoReturn:
        raise CarrierError(
            f"the reply of client {self.client} has no carrier {name}, only: {', '.join(self) or 'none'}"
        )


def flatten(carriers: Carriers) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Arrays named `carrier/array`, and the kind of each carrier."""
    if not isinstance(carriers, Mapping):
        raise CarrierError(f"a method must give a dict of carriers, not a {type(carriers).__name__}")
    arrays: dict[str, np.ndarray] = {}
    kinds = {}
    for name, carrier in carriers.items():
        if kind_of(type(carrier)) is None and not isinstance(carrier, Coded):
            raise CarrierError(f"{name} is a {type(carrier).__name__}; wrap it, as in Arrays.of(x=...)")
        _check(name, carrier)
        kinds[name] = kind_name(carrier)
        arrays |= {f"{name}/{key}": array for key, array in carrier.arrays.items()}
    return arrays, kinds


def assemble(arrays: Mapping[str, np.ndarray], kinds: Mapping[str, str]) -> Parcel:
    """The inverse of `flatten`, which refuses whatever is malformed or not finite."""
    parts: dict[str, dict[str, np.ndarray]] = {name: {} for name in kinds}
    for full_name, array in arrays.items():
        name, _, key = full_name.partition("/")
        if name not in parts:
            raise CarrierError(f"the array {full_name[:80]!r} belongs to no carrier")
        parts[name][key] = array
    parcel = Parcel()
    for name, kind in kinds.items():
        cls = kind_named(kind)
        parcel[name] = Coded(parts[name], kind=cls) if kind.endswith(CODED) else cls(parts[name])
    for name, carrier in parcel.items():
        _check(name, carrier)
    return parcel


def _check(name: str, carrier: Carrier) -> None:
    if not _NAME.fullmatch(name) or name == "framing":
        raise CarrierError(f"{name[:80]!r} cannot name a carrier; use letters, digits, - and _")
    try:
        carrier.check()
    except CarrierError as error:
        raise CarrierError(f"in the carrier {name}, {error}") from None


def to_list(carriers: Carriers) -> tuple[list[np.ndarray], str]:
    """A NumPyClient's `parameters`, and the text that names them, which travels as `carriers` beside them."""
    arrays, kinds = flatten(carriers)
    return list(arrays.values()), json.dumps({"names": list(arrays), "kinds": kinds})


def from_list(parameters: Sequence[np.ndarray], layout: object) -> Parcel:
    parsed = json.loads(str(layout))
    return assemble(dict(zip(parsed["names"], parameters, strict=True)), parsed["kinds"])
