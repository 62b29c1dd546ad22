"""FedGen (Zhu et al., 2021) trains a generator of features on the server, without any data.

Clients share only their heads, as in LG-FedAvg. The generated features teach each head the classes that its client
lacks.

This file declares the method. Its halves are `strategies/fedgen.py` and `clients/fedgen.py`, and its own mathematics is
in this folder.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings


class FedGenSettings(AveragingSettings):
    lam: float = setting(
        1.0, "λ in CE + λ·CE(h(G(ỹ, ε)), ỹ), with labels ỹ from the prior.", source="HtFLlib's code", ge=0
    )
    noise_dim: int = setting(
        32, "The width of the noise ε.", source="HtFLlib's total.sh (its command line defaults to 512)", ge=1
    )
    hidden_dim: int = setting(512, "The width of the generator's hidden layer.", source="HtFLlib's total.sh", ge=1)
    server_lr: float = setting(
        0.005,
        "The rate of the generator's Adam, which starts afresh in every round.",
        source="HtFLlib's command line (its total.sh has 0.1, for a generator that the code then discards)",
        ge=0,
    )
    server_steps: int = setting(100, "The generator's steps in a round.", source="HtFLlib's total.sh", ge=1)
    server_batch_size: int = setting(10, "Labels in a generator step.", source="HtFLlib's code", ge=2)


METHOD = Method(
    name="fedgen",
    description="FedGen: LG-FedAvg, with a generator of features that teaches heads the classes that they lack",
    paper="Zhu et al., 2021",
    strategy="hero_flwr.strategies.fedgen:FedGen",
    client="hero_flwr.clients.fedgen:FedGenClient",
    settings=FedGenSettings,
    needs=["same_features", "same_head"],
    assumptions=Assumptions(generator=True, personalization=True, server_information="each client's label counts"),
    fidelity="adapted",
    differences="The trained generator is kept; HtFLlib discards it and always sends the random one. Label counts "
    "travel with the uploads and add up over tasks, so round 1 has no generated term. The generator is fitted to the "
    "averaged head, which for linear heads is HtFLlib's weighted sum of logits.",
)
