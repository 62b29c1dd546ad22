"""An approximation of Re-Fed+ (Li et al., 2024 and 2025), which is FedAvg with replay of the most important samples.

A sample is important if its gradient is large under a model that lies between the client's data and the global model.
The papers' bodies were not available, and the code of Re-Fed's authors does not run.

This file declares the method. Its halves are `strategies/refed_plus.py` and `clients/refed_plus.py`.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import REPLAY_BUDGET, Assumptions, Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings


class ReFedSettings(AveragingSettings):
    lam: float = setting(
        0.5,
        "λ. The scoring model v is pulled to the global w by q·(v − w), with q = (1 − λ)/(2λ).",
        source="two third-party ports of Re-Fed",
        gt=0,
        lt=1,
    )
    steps: int = setting(
        5, "s, the scoring model's epochs, in I(x) = Σ G_p(x)/p.", source="two third-party ports of Re-Fed", ge=1
    )
    scoring_lr: float = setting(
        0.01, "η, the scoring model's rate of plain SGD.", source="a third-party port of Re-Fed+", ge=0
    )


METHOD = Method(
    name="refed_plus",
    description="Re-Fed+: replay of the samples with the largest gradients under a half-personal model",
    paper="Li et al., 2024 and 2025",
    strategy="hero_flwr.strategies.refed_plus:ReFed",
    client="hero_flwr.clients.refed_plus:ReFedClient",
    settings=ReFedSettings,
    defaults={"train.replay": REPLAY_BUDGET},
    scored="global",
    needs=["same_model"],
    assumptions=Assumptions(replay=True),
    fidelity="approximation",
    differences="The papers' bodies were not available, and the code of Re-Fed's authors does not run. It follows "
    "the abstracts and two third-party ports of Re-Fed. The authors' code scores whole batches by unsquared norms, "
    "stresses late epochs and not early ones, and pulls by unsquared distances. What the journal version changes is "
    "not verified.",
)
