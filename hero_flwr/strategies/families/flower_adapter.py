"""The server half for any Flower strategy that aggregates arrays, of the Message API or the legacy one.

In each round the strategy is shown a federation of the stream's participants. What its `configure_train` would send
goes out through our metered exchange, and the replies go to its `aggregate_train`. Its attributes are saved in each
checkpoint. Its evaluation hooks are not called, because every method is scored by the benchmark's own protocol.

The clients are in `clients/families/instructed.py`.
"""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hero_flwr import lookup
from hero_flwr.carriers import Arrays, CarrierError, Carriers, Reply, Weights
from hero_flwr.errors import InputError, RunError, suggest
from hero_flwr.flower_internals import quiet
from hero_flwr.methods.base import is_flower_strategy
from hero_flwr.methods.families.instructions import instructions
from hero_flwr.strategies.families import flower_state
from hero_flwr.strategies.families.flower_rounds import LegacyRound, MessageRound, Upload
from hero_flwr.strategies.fedavg import FedAvg

_STEPPING = ("FedOpt", "FedAvgM", "QFedAvg", "DifferentialPrivacy")
"""These leave the span of the clients' values, which could make a running variance negative. They get no buffers."""
_NOT_ARRAYS = ("FedXgb", "FedAvgAndroid")
_COUNTS = ("num_examples", "examples", "num_samples")


class FlowerAdapter(FedAvg[Any]):
    def source(self) -> Any:
        """A strategy, or a class or function that makes one from `method.options`."""
        return lookup.load(self.config.method.name)

    def setup(self) -> None:
        super().setup()
        with quiet():
            self.flower = _made(self.source(), self.settings.options)
        self._name = type(self.flower).__name__
        parts = flower_state.nested(self.flower)
        classes = [cls.__name__ for part in parts for cls in type(part).__mro__]
        if any(name.startswith(_NOT_ARRAYS) for name in classes):
            raise InputError(f"{self._name} aggregates trees or bytes, and not a model's arrays. Use another strategy.")
        for key in {vars(part).get("weighted_by_key", "examples") for part in parts}:
            if key.replace("-", "_") not in _COUNTS:
                raise InputError(
                    f"{self._name} weights replies by {key}, which clients do not report. Use num-examples."
                )
        parameters = dict(self.new_model().named_parameters())
        steps = any(name.startswith(_STEPPING) for name in classes)
        self._taken = [k for k, v in self.weights.arrays.items() if (k in parameters if steps else v.dtype.kind == "f")]
        self._shown = self._taken
        if self._is_legacy:
            self._shown = list(self.weights.arrays)
            if initial := LegacyRound(self.flower, [0]).initial_arrays():
                self.weights = self._fitted(dict(enumerate(initial)), "has initial_parameters", InputError)
        flower_state.saved(self.flower, InputError)

    @property
    def _is_legacy(self) -> bool:
        return not hasattr(self.flower, "configure_train")

    def expected(self, exchange: str) -> Carriers:
        return {"weights": self.weights, "figures": Arrays.of(loss=0.0, norm_bit=0.0)}

    def needs_each_reply(self) -> str:
        return (
            f"{self._name} may read each client's own model. For Flower's FedAvg, FedAvgM, FedAdam, FedYogi or "
            "FedAdagrad, set method.name=flower and method.strategy"
        )

    def round(self, clients: Sequence[int]) -> None:
        played = (LegacyRound if self._is_legacy else MessageRound)(self.flower, clients)
        with quiet(), flower_state.content_with(self.flower, len(clients)):
            orders = played.configure(self.round_number, {name: self.weights[name] for name in self._shown})
        if not orders:
            raise InputError(f"{self._name} chose none of {len(clients)} participants. Raise its fraction_train.")
        requests, asked = {}, {}
        for client, (arrays, config) in orders.items():
            asked[client] = instructions(config, self._name)
            weights = self.weights if arrays is None else self._fitted(arrays, "sends a client arrays", InputError)
            requests[client] = {"weights": weights, "instructions": Arrays.of(**asked[client])}
        replies = [reply for reply in self.exchange("train", requests) if reply.examples]
        if not replies:
            return
        with quiet():
            result = played.aggregate(self.round_number, [self._upload(r, asked[r.client]) for r in replies])
        if result is None:
            raise RunError(
                f"{self._name} gave no model for {len(replies)} replies. It may need more: raise stream.clients or "
                "stream.participation"
            )
        fitted, mean = self._fitted(result, "gave a model", RunError), self._weighted_mean(replies, "weights")
        self.weights = Weights(mean.arrays | {name: fitted[name] for name in self._taken})

    def _upload(self, reply: Reply, asked: Mapping[str, float]) -> Upload:
        parts, share = flower_state.nested(self.flower), self._share(reply)
        metrics: dict[str, float] = {
            vars(p).get("train_loss_key", "train_loss"): float(reply["figures"]["loss"]) for p in parts
        }
        metrics |= {vars(part).get("weighted_by_key", "num-examples"): share for part in parts}
        metrics |= {"norm_bit": int(reply["figures"]["norm_bit"])} if "clipping_norm" in asked else {}
        return Upload(reply.client, share, {name: reply["weights"][name] for name in self._shown}, metrics)

    def _fitted(self, arrays: Mapping[Any, np.ndarray], what: str, refusal: Callable[[str], Exception]) -> Weights:
        """The global model with these arrays in it, matched by name or else by order, and cast to its types."""
        try:
            if arrays.keys() != set(self._shown):
                if len(arrays) != len(self._shown):
                    raise CarrierError(f"there are {len(arrays)} arrays, not {len(self._shown)}")
                arrays = dict(zip(self._shown, arrays.values(), strict=True))
            cast = {name: np.asarray(array).astype(self.weights[name].dtype) for name, array in arrays.items()}
            fitted = Weights(self.weights.arrays | cast)
            fitted.check_like(self.weights)
            fitted.check()
        except CarrierError as error:
            raise refusal(f"{self._name} {what} that the model cannot take: {error}.") from None
        return fitted

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "flower": flower_state.saved(self.flower, RunError)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.weights = state["weights"]
        flower_state.restore(self.flower, state["flower"])


def _made(source: Any, options: Mapping[str, Any]) -> Any:
    """A strategy of the run's own. The user's instance is left as it is, for other runs."""
    name = getattr(source, "__name__", type(source).__name__)
    if is_flower_strategy(source) and not isinstance(source, type):
        if options:
            raise InputError(f"method.options cannot change {name}, which exists already. Name its class instead.")
        flower_state.saved(source, InputError)
        return copy.deepcopy(source)
    parameters = inspect.signature(source).parameters
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for key in () if is_open else options.keys() - parameters.keys():
        raise InputError(f"method.options.{key} is not an option of {name}. {suggest(key, parameters)}")
    try:
        made = source(**options)
    except Exception as error:
        raise InputError(
            f"Calling {name} gave {type(error).__name__}: {error}. Give its arguments as method.options.NAME, or name "
            "a function that makes the strategy."
        ) from None
    if not is_flower_strategy(made) or isinstance(made, type):
        raise InputError(f"{name} gives a {type(made).__name__}. It must give a Flower strategy, or be a Method.")
    return made
