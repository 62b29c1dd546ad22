"""The declaration of a method. It names its halves without importing them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any, Literal, cast

from hero_flwr import lookup
from hero_flwr.config import Config, Settings
from hero_flwr.config.privacy import Unit
from hero_flwr.errors import InputError

Need = Literal["same_model", "same_head", "same_features", "batch_norm", "images", "graphs", "frozen_vit"]
Track = Literal["", "personalized", "domain", "incremental", "online", "heterogeneous", "pretrained"]
Fidelity = Literal["reference", "adapted", "approximation", "undeclared"]
REPLAY_BUDGET = 250
"""The default `train.replay` of every replay method: FedCBDR's 500 samples a task, for 10 tasks and 20 clients."""


class _Unstated(str):
    """Equal to the default of `fidelity`, but told apart from the same word when a method states it."""


_UNSTATED = cast(Fidelity, _Unstated("reference"))


@dataclass(frozen=True)
class Assumptions:
    """What a method relies on beyond FedAvg (HERO, table 13)."""

    replay: bool = False
    generator: bool = False
    pretrained: bool = False
    personalization: bool = False
    server_information: str = ""
    """What the server learns about clients besides model weights."""


@dataclass(frozen=True)
class PrivacyBounds:
    """A client class's promise that differential privacy can bound what it sends (docs/privacy.md).

    It stands in the class's own body as `privacy_bounds`, and no subclass inherits it.
    """

    units: Sequence[Unit] = ()
    class_rows: int = 0
    """How many carriers of class rows, such as prototypes or logits, it sends in a round."""
    public: Sequence[str] = ()
    """The carriers that depend on no sample, and so leave as they are."""
    reason: str = ""
    """Why the other units cannot be bounded, as a clause that follows "because"."""


@dataclass(frozen=True, kw_only=True)
class Method:
    name: str
    strategy: type | str
    """A `Strategy` subclass, or its `module:object` name."""
    client: type | str
    """A `Client` subclass, or its `module:object` name."""
    description: str = ""
    paper: str = ""
    settings: type[Settings] = Settings
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Shared settings that this method prefers, such as `{"train.lr": 2.0}`. The user's own beat them."""
    scored: Literal["global", "personal"] = "personal"
    needs: Sequence[Need] = ()
    graphs: Sequence[Literal["node", "molecule"]] = ()
    """The graph data that it works on; any other is refused. There a batch's `x` is no tensor, and a molecule's
    label is a row of assays."""
    multilabel: bool = False
    """Whether it works on tables, texts and images whose label is a row of 1, 0 and −1. One for molecules does."""
    adaptations: Mapping[str, str] = field(default_factory=dict)
    """By modality, the label of a form that is ours and not its authors'."""
    check: Callable[[Config, Any], None] | None = None
    """Given the config and the method's settings, raises InputError for what `needs` cannot express."""
    assumptions: Assumptions = Assumptions()
    fidelity: Fidelity = _UNSTATED
    """How it relates to its authors' code. An own method that does not say is reported as `undeclared`."""
    differences: str = ""
    """How the method departs from its official code, and why."""
    version: int = 1
    """Raised when the same settings would give other results."""
    upper_bound: bool = False
    """It breaks the protocol on purpose, so reports mark it and never count it as the best."""
    track: Track = ""
    """Its family in HERO-Extended. Reports compare it only within that, and with the methods of no track."""

    def facts(self) -> dict[str, Any]:
        """The declaration as plain data, for lists and for method.yaml."""
        names = ("name", "description", "paper", "version", "fidelity", "differences", "scored", "upper_bound")
        plain = {name: getattr(self, name) for name in names}
        return {
            **plain,
            "fidelity": str(self.fidelity),
            "track": self.track,
            "needs": list(self.needs),
            "graphs": list(self.graphs),
            "assumptions": asdict(self.assumptions),
        }

    def strategy_class(self) -> Any:
        return lookup.load(self.strategy) if isinstance(self.strategy, str) else self.strategy

    def client_class(self) -> Any:
        return lookup.load(self.client) if isinstance(self.client, str) else self.client


@cache
def methods() -> dict[str, Method]:
    return {method.name: method for method in lookup.declarations(__package__, "METHOD")}


def is_flower_strategy(value: object) -> bool:
    """Of either of Flower's APIs, as an instance or a class. It goes by names, so that Flower need not be imported."""
    bases = (value if isinstance(value, type) else type(value)).__mro__
    packages = {base.__module__.partition(".")[0] for base in bases if base.__name__ == "Strategy"}
    return "flwr" in packages and "hero_flwr" not in packages


def method_for(name: str) -> Method:
    if not lookup.is_reference(name):
        return lookup.find("method.name", name, methods())
    method = lookup.load(name)
    if is_flower_strategy(method) or (callable(method) and not isinstance(method, type)):
        return cast(Method, lookup.load("hero_flwr.methods.flower:around")(name.rpartition(":")[2]))
    if not isinstance(method, Method):
        raise InputError(
            f"method.name={name} is not a Method. Declare METHOD = hero_flwr.Method(name=..., strategy=..., "
            "client=...) and name that, or name a Flower strategy."
        )
    return _labelled(method, name)


def _labelled(method: Method, reference: str) -> Method:
    """A user's method passes for no built-in one, not even if it was made from one with `dataclasses.replace`."""
    if any(method is ours for ours in methods().values()):
        return method
    is_copy = any((method.description, method.fidelity) == (o.description, o.fidelity) for o in methods().values())
    fidelity = "undeclared" if is_copy or isinstance(method.fidelity, _Unstated) else method.fidelity
    name = lookup.own_name(method.name, reference) if method.name.lower() in methods() else method.name
    return replace(method, name=name, fidelity=fidelity)
