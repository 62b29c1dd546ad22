"""The gradient encoder Γ of GLFC and LGA, and the recovery of a label and an image from one of its gradients.

Γ is a small fixed network that both sides know. A client sends the gradient ∇_Γ CE(Γ(x), y) of the cross-entropy for an
image x with the label y. The proxy server reads y from the signs of that gradient, and optimises noise until it has the
same gradient.
"""

import math
from collections import deque
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr import seeds

MAX_SIDE = 32
CHANNELS = 12


class Encoder(nn.Module):
    """Γ: three 5×5 convolutions with sigmoids, then a linear layer. Its entries are U(−0.5, 0.5) and never change.

    Γ's gradient cannot determine the pixels of a large image, so one is first averaged down to `MAX_SIDE` a side.
    """

    def __init__(self, shape: Sequence[int], classes: int, seed: int) -> None:
        super().__init__()
        channels = shape[0]
        self.sides = (min(shape[1], MAX_SIDE), min(shape[2], MAX_SIDE))
        self.shape = (channels, *self.sides)
        """The shape of an image as Γ sees it, and as it is rebuilt."""
        layers: list[nn.Module] = []
        for width, stride in ((channels, 2), (CHANNELS, 2), (CHANNELS, 1)):
            layers += [nn.Conv2d(width, CHANNELS, 5, stride, 2), nn.Sigmoid()]
        self.body = nn.Sequential(*layers, nn.Flatten())
        self.head = nn.Linear(CHANNELS * math.prod(math.ceil(side / 4) for side in self.sides), classes)
        self.size = sum(parameter.numel() for parameter in self.parameters())
        """P, the length of a gradient."""
        rng = seeds.generator(seed, "encoder")
        for parameter in self.parameters():
            parameter.detach().copy_(torch.from_numpy(rng.uniform(-0.5, 0.5, parameter.shape)))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(x if x.shape[1:] == self.shape else functional.adaptive_avg_pool2d(x, self.sides)))

    def gradient(self, image: Tensor, label: int) -> Tensor:
        """∇_Γ CE(Γ(x), y) of one image, as a vector. It is differentiable if the image is."""
        logits = self(image[None])[0]
        # p − onehot(y), with p_y − 1 taken as minus the other shares: it stays exact when p_y rounds to 1.
        target = torch.arange(len(logits), device=logits.device) == label
        others = logits.softmax(0) * ~target
        error = others - target * others.sum()
        parts = torch.autograd.grad(logits, list(self.parameters()), error, create_graph=image.requires_grad)
        return torch.cat([part.flatten() for part in parts])

    def label(self, gradient: Tensor) -> int:
        """Sigmoids are positive, so only the true class's row of the last weight's gradient has a negative sum."""
        classes, width = self.head.weight.shape
        return int(gradient[-classes * (width + 1) : -classes].view(classes, width).sum(1).argmin())


def reconstruct(encoder: Encoder, gradient: Tensor, steps: int, lr: float, keep: int) -> tuple[Tensor, float]:
    """From noise, minimise ‖∇_Γ CE(Γ(x), y) − gradient‖² / ‖gradient‖² by L-BFGS.

    Returns the last `keep` iterates, and the distance at the last one, which is NaN or infinite if the search diverged.
    """
    label, scale = encoder.label(gradient), gradient.double().norm().float()
    image = torch.randn(encoder.shape).to(gradient.device).requires_grad_()
    optimizer = torch.optim.LBFGS([image], lr)

    def distance() -> Tensor:
        value = ((encoder.gradient(image, label) - gradient) / scale).square().sum()
        (image.grad,) = torch.autograd.grad(value, image)
        return value.detach()

    iterates: deque[Tensor] = deque(maxlen=keep)
    for _ in range(steps):
        optimizer.step(distance)
        iterates.append(image.detach().clone())
        if not image.isfinite().all():
            break
    return torch.stack(list(iterates)), float(distance())
