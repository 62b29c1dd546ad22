"""An approximation of FedSSI (Li et al., 2025), which adds synaptic intelligence to FedAvg.

A penalty protects the parameters that mattered for earlier tasks. Each client measures their importance on a surrogate
model that trains on its data and is pulled toward the global model. The paper's method section was not available.

This file declares the method. Its halves are `strategies/fedssi.py` and `clients/fedssi.py`, and its own mathematics is
in this folder.
"""

from hero_flwr.config import Config, setting
from hero_flwr.errors import InputError
from hero_flwr.methods.base import Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings
from hero_flwr.methods.families.global_pull import global_pull


class FedSSISettings(AveragingSettings):
    strength: float = setting(1.0, "a in CE + a·Σ Ω·(w − w*)².", source="our choice", ge=0)
    lam: float = setting(
        0.5,
        "λ. The surrogate v is pulled to the global w by q·(v − w), with q = (1 − λ)/(2λ); 1 is no pull.",
        source="our choice; the form of q is that of a third-party port",
        gt=0,
        le=1,
    )
    damping: float = setting(1e-3, "ξ in Ω = S/((v − w)² + ξ).", source="our choice", gt=0)
    epochs: int | None = setting(
        None, "The surrogate's epochs at a task's end. Default: train.epochs.", source="a third-party port", ge=1
    )

    @property
    def pull(self) -> float:
        return global_pull(self.lam)


def _check(config: Config, settings: FedSSISettings) -> None:
    lr = config.train.lr
    if lr * settings.pull >= 2:
        raise InputError(
            f"method.lam={settings.lam} pulls the surrogate so hard that it diverges at train.lr={lr}. "
            f"Set method.lam above {lr / (4 + lr):.3g}, or lower train.lr."
        )


METHOD = Method(
    name="fedssi",
    description="FedSSI-style: synaptic intelligence, with importances from a half-personal surrogate model",
    paper="Li et al., 2025",
    strategy="hero_flwr.strategies.fedssi:FedSSI",
    client="hero_flwr.clients.fedssi:FedSSIClient",
    settings=FedSSISettings,
    scored="global",
    needs=["same_model"],
    check=_check,
    fidelity="approximation",
    differences="Neither official code nor the paper's method section was available. It follows the abstract, public "
    "reviews, standard synaptic intelligence and the form of a third-party port. The surrogate's start, the floor and "
    "cap on importances, and the defaults are ours.",
    track="incremental",
)
