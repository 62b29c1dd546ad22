"""The backbones and heads that HtFLlib's HtC groups pair. Head 0 is the default, so it has no suffix."""

from dataclasses import replace
from functools import partial

from hero_flwr.models import resnets, vision
from hero_flwr.models.base import Architecture
from hero_flwr.models.heads import dense_head

_HIDDEN = {1: 512, 2: 256, 3: 128}
_HEADS = {
    "googlenet": (1,),
    "mobilenet-v2": (2,),
    "resnet18": (3,),
    "resnet34": (1, 2, 3),
    "resnet50": (1,),
    "resnet101": (2,),
    "resnet152": (3,),
}


def _with_head(backbone: Architecture, head: int) -> Architecture:
    return replace(
        backbone,
        name=f"{backbone.name}-htc{head}",
        description=f"{backbone.name} with a hidden layer of {_HIDDEN[head]} units in its head",
        head=partial(dense_head, (_HIDDEN[head],)),
    )


ARCHITECTURES = [
    _with_head(backbone, head)
    for backbone in (*vision.ARCHITECTURES, *resnets.ARCHITECTURES)
    for head in _HEADS.get(backbone.name, ())
]
