"""Which methods and settings differential privacy can bound, and why the others are refused.

The bound is a property of the client's half alone, since the server is whom it protects against. So it goes by the
exact client class, and a subclass has to declare its own.
"""

from collections.abc import Mapping
from dataclasses import replace

from hero_flwr.datasets import Inputs
from hero_flwr.engine.common.job import Job
from hero_flwr.errors import InputError
from hero_flwr.methods import methods
from hero_flwr.methods.base import PrivacyBounds
from hero_flwr.methods.flower import REPLAYED

_MODEL = PrivacyBounds(("record", "client"))
_MEANS = replace(_MODEL, class_rows=1)
_MEMORY = "it keeps raw samples, and one record can change which others those are"


def _client_only(reason: str, class_rows: int = 0, public: tuple[str, ...] = ()) -> PrivacyBounds:
    return PrivacyBounds(("client",), class_rows, public, reason)


def _sends(what: str) -> PrivacyBounds:
    return PrivacyBounds(reason=f"it sends {what}, which noise would make unusable and no clipping here covers")


BUILT_IN: Mapping[str, PrivacyBounds] = {
    **dict.fromkeys(("fedavg", "fedprox", "fedomg", "lg_fedavg", "fml", "fedmrl", "local", "flower"), _MODEL),
    **dict.fromkeys(("fedproto", "fedtgp", "fedgh", "fd"), _MEANS),
    **dict.fromkeys(("replay", "joint", "fedagc", "refed_plus", "stamp", "motion"), _client_only(_MEMORY)),
    "ofcl": _client_only(_MEMORY, public=("classes",)),
    "affcl": _client_only("it trains its flow outside the one training loop", public=("classes",)),
    "mfcl": _client_only("its loss is no sum over the client's samples", public=("classes",)),
    "fedala": _client_only("it learns its blend from the samples, without noise"),
    "fedssi": _client_only("it measures the parameters' importance on the samples, without noise"),
    "fedl2p": _client_only("its meta-networks read statistics of the whole shard"),
    "fedktl": _client_only("its class means are not clipped by sample", class_rows=1),
    "fedl2g": _client_only("its gradients mix the samples of two batches", class_rows=1),
    "pilora": _client_only("its class means are not clipped by sample", class_rows=2),
    **dict.fromkeys(("target", "can", "lander", "fedcil"), _sends("the exact range of its inputs")),
    **dict.fromkeys(("fedgen", "fedta", "pfedmxf"), _sends("exact counts by class")),
    **dict.fromkeys(("glfc", "lga", "power"), _sends("gradients from which the server rebuilds samples")),
    **dict.fromkeys(("fedcbdr", "tagfed"), _sends("a row for each sample")),
    "fedas": _sends("the trace of its Fisher information"),
    "feddbe": _sends("the mean of its features in an exchange of its own"),
    "fot": _sends("sketches of its layers' inputs"),
    "fedkd": _sends("factors whose rank depends on its data"),
    "fedweit": _sends("sparse rows whose positions depend on its data"),
}


def bounds_of(job: Job) -> PrivacyBounds:
    client = job.method.client_class()
    if isinstance(declared := vars(client).get("privacy_bounds"), PrivacyBounds):
        return declared
    namesakes = (methods()[name] for name in BUILT_IN if str(methods()[name].client).endswith(f":{client.__name__}"))
    name = next((method.name for method in namesakes if method.client_class() is client), None)
    if name is None:
        return PrivacyBounds(reason=f"its client, {client.__name__}, declares no `privacy_bounds` (docs/privacy.md)")
    if name == "flower" and getattr(job.settings, "strategy", None) not in REPLAYED:
        return PrivacyBounds(reason="its strategy may instruct the clients, and gets their exact losses")
    if name in ("fedproto", "fedtgp") and getattr(job.settings, "weighting", None) == "counts":
        return PrivacyBounds(reason="method.weighting=counts sends exact counts by class")
    return BUILT_IN[name]


def require_bounded(job: Job, inputs: Inputs) -> PrivacyBounds:
    """The server asks this before round 1, and a site with every message."""
    config, bounds, unit = job.config, bounds_of(job), job.config.privacy.unit
    if unit not in bounds.units:
        able = ", ".join(sorted(name for name, other in BUILT_IN.items() if unit in other.units))
        other_unit = "".join(f"Set privacy.unit={other}, or use" for other in bounds.units) or "Use"
        raise InputError(
            f"privacy.unit={unit} cannot bound {job.method.name}, because "
            f"{bounds.reason or 'its `privacy_bounds` lack that unit'}. {other_unit} one of: {able}."
        ).shareable()
    refusals = [(bool(config.mods), "mods, which may change or repeat a request. Unset them")]
    if unit == "record":
        whole = "or set privacy.unit=client"
        refusals += [
            (config.train.has_replay, f"replay, because {_MEMORY}. Set train.replay=0, {whole}"),
            (inputs.is_graph, "graph data, whose samples are not computed one by one. Set privacy.unit=client"),
            (config.engine.precision == "bf16", f"training under engine.precision=bf16. Unset that, {whole}"),
        ]
    for _, what in filter(lambda refusal: refusal[0], refusals):
        raise InputError(f"privacy.unit={unit} cannot bound {what}.").shareable()
    return bounds
