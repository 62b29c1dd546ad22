"""torchvision's ResNets and four smaller ones, each with the ImageNet stem and with a 3×3 stem."""

from functools import partial

from torch import nn

from hero_flwr.datasets import Inputs
from hero_flwr.models.base import Architecture

_BLOCKS = {
    4: (1,),
    6: (1, 1),
    8: (1, 1, 1),
    10: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


def resnet(depth: int, small_stem: bool, inputs: Inputs) -> nn.Module:
    """Tensors keep torchvision's names. The ResNets below depth 10 stop after their last stage."""
    from torchvision.models.resnet import BasicBlock, Bottleneck, ResNet

    blocks = _BLOCKS[depth]
    network = ResNet(Bottleneck if depth >= 50 else BasicBlock, [*blocks, 1, 1, 1][:4], num_classes=1)
    for stage in range(len(blocks), 4):
        setattr(network, f"layer{stage + 1}", nn.Identity())
    kernel, stride = (3, 1) if small_stem else (7, 2)
    network.conv1 = nn.Conv2d(inputs.shape[0], 64, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(network.conv1.weight, mode="fan_out", nonlinearity="relu")
    if small_stem:
        network.maxpool = nn.Identity()
    network.fc = nn.Identity()
    return network


ARCHITECTURES = [
    Architecture(f"resnet{depth}{suffix}", partial(resnet, depth, bool(suffix)), f"ResNet-{depth}, {stem}", ("image",))
    for depth in _BLOCKS
    for suffix, stem in (("", "7×7 stem with max pooling"), ("-cifar", "3×3 stem without pooling"))
]
