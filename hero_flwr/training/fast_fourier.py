"""A convolution of stride 1 through the discrete Fourier transform of its columns, for `fast_layers`.

A column of n values becomes about 3n/2 real factors, three for each complex frequency, and each factor meets only its
own factor of the kernel. A 5×5 kernel on a map of 14 rows then takes 20 products where it took 50. Along the rows the
convolution stays direct, and skips the padding. The transforms are small matrices, and round as little as a direct sum.
"""

import math
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

Spans = list[tuple[slice, slice]]
"""For each column of the kernel, the outputs that it reaches and the inputs that it meets there."""


def fourier_convolution(x: Tensor, weight: Tensor, bias: Tensor | None, padding: int) -> Tensor:
    """`conv2d` with a square kernel that is larger than its padding. The result is channels-last."""
    samples, channels, height, width = x.shape
    outputs, _, kernel, _ = weight.shape
    of_input, of_kernel, to_output = _transforms(height, kernel, padding, x.dtype)
    columns, spans = width + 2 * padding - kernel + 1, []
    for shift in range(-padding, kernel - padding):
        start = max(0, -shift)
        end = max(start, min(columns, width - shift))
        spans.append((slice(start * samples, end * samples), slice((start + shift) * samples, (end + shift) * samples)))
    factors = (of_input @ x.permute(2, 3, 0, 1).reshape(height, -1)).view(-1, width * samples, channels)
    taps = (of_kernel @ weight.reshape(-1, kernel * kernel).t()).view(kernel, -1, outputs, channels)
    products = _AlongRows.apply(factors, taps, spans, columns * samples)
    result = (to_output @ products.flatten(1)).view(-1, columns, samples, outputs).permute(2, 0, 1, 3).contiguous()
    return (result if bias is None else result + bias).permute(0, 3, 1, 2)


class _AlongRows(torch.autograd.Function):
    """Sums in place, where autograd would fill a tensor for each slice. The gradient is itself differentiable."""

    @staticmethod
    def forward(context: Any, factors: Tensor, taps: Tensor, spans: Spans, size: int) -> Tensor:
        context.save_for_backward(factors, taps)
        context.spans = spans
        products = factors.new_zeros(len(factors), size, taps.shape[2])
        for tap, (reached, met) in zip(taps, spans, strict=True):
            products[:, reached].baddbmm_(factors[:, met], tap.mT)
        return products

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        factors, taps = context.saved_tensors
        by_factors = torch.zeros_like(factors) if context.needs_input_grad[0] else None
        by_taps = torch.empty_like(taps) if context.needs_input_grad[1] else None
        for column, (reached, met) in enumerate(context.spans):
            if by_factors is not None:
                by_factors[:, met].baddbmm_(gradient[:, reached], taps[column])
            if by_taps is not None:
                by_taps[column].baddbmm_(gradient[:, reached].mT, factors[:, met], beta=0)
        return by_factors, by_taps, None, None


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _transforms(height: int, kernel: int, padding: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """The matrices from a column to its factors, from a kernel to those of its columns, and from products to outputs.

    With an input's frequency a + ib and a kernel's c + id, the products are (a + b)·c, a·(d − c) and b·(c + d).
    """
    outputs = height + 2 * padding - kernel + 1
    period = max(height + padding, outputs)  # the padding above and below is the same zeros
    rows, offsets, places = (torch.arange(n, dtype=torch.float64) for n in (height, kernel, outputs))
    triples = []
    for frequency in range(period // 2 + 1):
        angle = 2 * math.pi * frequency / period
        a, b = (angle * rows).cos(), -(angle * rows).sin()
        c, d = (angle * (offsets - padding)).cos(), (angle * (offsets - padding)).sin()
        real, imaginary = 2 * (angle * places).cos() / period, -2 * (angle * places).sin() / period
        if 2 * frequency % period:
            triples += [(a + b, c, real + imaginary), (a, d - c, imaginary), (b, c + d, -real)]
        else:
            triples.append((a, c, real / 2))
    of_input, of_column, to_output = (torch.stack(part).to(dtype) for part in zip(*triples, strict=True))
    of_kernel = torch.einsum("fi,jl->jfil", of_column, torch.eye(kernel, dtype=dtype)).reshape(-1, kernel * kernel)
    return of_input, of_kernel, to_output.t().contiguous()
