"""The knowledge that crosses between server and clients, as typed groups of named arrays."""

from hero_flwr.carriers.codecs import Codec
from hero_flwr.carriers.kinds import (
    Arrays,
    AuxiliaryModel,
    Carrier,
    CarrierError,
    ClassRows,
    Factored,
    Logits,
    Prototypes,
    Samples,
    Sparse,
    Statistics,
    Weights,
)
from hero_flwr.carriers.parcels import Carriers, Parcel, Reply

__all__ = [
    "Arrays",
    "AuxiliaryModel",
    "Carrier",
    "CarrierError",
    "Carriers",
    "ClassRows",
    "Codec",
    "Factored",
    "Logits",
    "Parcel",
    "Prototypes",
    "Reply",
    "Samples",
    "Sparse",
    "Statistics",
    "Weights",
]
