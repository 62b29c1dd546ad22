"""The settings that PILoRA and pFedMxF share, as methods that train an adapter inside a frozen vision transformer."""

from hero_flwr.config import setting
from hero_flwr.methods.families.averaging_settings import AveragingSettings


class AdapterSettings(AveragingSettings):
    blocks: int = setting(
        1, "How many of the ViT's first blocks have their query and value adapted.", source="PILoRA's code", ge=1
    )
    adapter_lr: float = setting(
        1e-5, "The adapter's learning rate; `train.lr` is that of the class rows.", source="PILoRA's code", ge=0
    )
