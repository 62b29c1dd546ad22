"""Federated Mutual Learning (Shen et al., 2020) trains a private model beside a shared auxiliary model.

Each imitates the other's predictions. Only the auxiliary model travels, so the private models may all differ.

This file declares the method. Its halves are `strategies/fml.py` and `clients/fml.py`.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.mutual_settings import MutualSettings


class FMLSettings(MutualSettings):
    alpha: float = setting(0.5, "α in the private loss α·CE + (1−α)·KL.", source="HtFLlib's total.sh", ge=0, le=1)
    beta: float = setting(0.5, "β in the auxiliary loss β·CE + (1−β)·KL.", source="HtFLlib's total.sh", ge=0, le=1)


METHOD = Method(
    name="fml",
    description="Federated Mutual Learning: a private and a shared auxiliary model imitate each other",
    paper="Shen et al., 2020",
    strategy="hero_flwr.strategies.fml:FML",
    client="hero_flwr.clients.fml:FMLClient",
    settings=FMLSettings,
    assumptions=Assumptions(personalization=True),
    fidelity="adapted",
    differences="The KL terms are summed over classes and teachers are detached; `kl_per_class=true` and "
    "`detach=false` give HtFLlib's loss. The auxiliary model's BatchNorm statistics are averaged.",
)
