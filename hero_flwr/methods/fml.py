from hero_flwr.config import Settings, setting
from hero_flwr.methods.base import Assumptions, Method


class MutualSettings(Settings):
    """What the methods that train a private and an auxiliary model side by side have in common."""

    clip: float = setting(10.0, "The largest gradient norm of each model.", source="HtFLlib's code", gt=0)
    kl_per_class: bool = setting(
        False, "Divide the KL terms by the number of classes, as HtFLlib does.", source="the method's formula"
    )
    detach: bool = setting(
        True, "Treat the teaching model as a constant. HtFLlib does not.", source="the method's formula"
    )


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
