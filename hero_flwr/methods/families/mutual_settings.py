"""The settings that FML and FedKD share, as methods in which a private and a shared model imitate each other."""

from hero_flwr.config import setting
from hero_flwr.methods.families.averaging_settings import PlainMeanSettings


class MutualSettings(PlainMeanSettings):
    """What the methods that train a private and an auxiliary model side by side have in common."""

    clip: float = setting(10.0, "The largest gradient norm of each model.", source="HtFLlib's code", gt=0)
    kl_per_class: bool = setting(
        False, "Divide the KL terms by the number of classes, as HtFLlib does.", source="the method's formula"
    )
    detach: bool = setting(
        True, "Treat the teaching model as a constant. HtFLlib does not.", source="the method's formula"
    )
