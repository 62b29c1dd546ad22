"""torchvision's GoogLeNet, MobileNetV2 and ViTs without their classifiers. Tensors keep their names."""

import math
from functools import partial

from torch import Tensor, nn

from hero_flwr.datasets import Inputs
from hero_flwr.models.base import Architecture
from hero_flwr.models.heads import vit_head


def googlenet(inputs: Inputs) -> nn.Module:
    """Images under 15 pixels a side would vanish in the pooling layers, so those get more padding."""
    from torchvision.models import GoogLeNet

    channels, height, width = inputs.shape
    network = GoogLeNet(num_classes=1, aux_logits=False, init_weights=True)
    extra = max(0, math.ceil((15 - min(height, width)) / 2))
    network.conv1.conv = nn.Conv2d(channels, 64, 7, 2, 3 + extra, bias=False)
    nn.init.trunc_normal_(network.conv1.conv.weight, std=0.01)
    network.fc = nn.Identity()
    return network


def mobilenet_v2(inputs: Inputs) -> nn.Module:
    """The classifier's dropout stays in the extractor."""
    from torchvision.models import MobileNetV2

    network = MobileNetV2(num_classes=1)
    network.features[0][0] = nn.Conv2d(inputs.shape[0], 32, 3, 2, 1, bias=False)
    nn.init.kaiming_normal_(network.features[0][0].weight, mode="fan_out")
    network.classifier[1] = nn.Identity()
    return network


def vit(patch: int, inputs: Inputs) -> nn.Module:
    """ViT-B. An image is centred on the smallest square of whole patches, with zeros around it."""
    from torchvision.models import VisionTransformer

    channels, height, width = inputs.shape
    side = patch * math.ceil(max(height, width) / patch)
    network = VisionTransformer(side, patch, 12, 12, hidden_dim=768, mlp_dim=3072, num_classes=1)
    stem = nn.Conv2d(channels, 768, patch, patch)
    nn.init.trunc_normal_(stem.weight, std=(channels * patch**2) ** -0.5)
    network.conv_proj, network.heads = stem, nn.Identity()
    nn.init.zeros_(network.conv_proj.bias)
    if (height, width) != (side, side):
        network.register_forward_pre_hook(partial(_centre, side))  # a wrapper would rename the tensors
    return network


def _centre(side: int, _: nn.Module, arguments: tuple[Tensor]) -> Tensor:
    (images,) = arguments
    rows, columns = side - images.shape[2], side - images.shape[3]
    return nn.functional.pad(images, (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2))


ARCHITECTURES = [
    Architecture("googlenet", googlenet, "GoogLeNet without auxiliary classifiers", ("image",)),
    Architecture("mobilenet-v2", mobilenet_v2, "MobileNetV2 of width 1.0", ("image",)),
    Architecture("vit-b16", partial(vit, 16), "ViT-B with 16×16 patches", ("image",), vit_head),
    Architecture("vit-b32", partial(vit, 32), "ViT-B with 32×32 patches", ("image",), vit_head),
]
