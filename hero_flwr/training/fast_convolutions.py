"""Two forms of a convolution that take fewer products than the direct one, for `fast_layers`."""

import math
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

Spans = list[tuple[slice, slice]]
"""For each tap, the rows of the output that it reaches, and the rows of the input that it meets there."""


def fourier_convolution(x: Tensor, weight: Tensor, bias: Tensor | None, padding: int) -> Tensor:
    """`conv2d` of stride 1 through the discrete Fourier transform of each column. The kernel is square.

    A column of n values becomes about 3n/2 real factors, three for each complex frequency, and each meets only its own
    factor of the kernel. A 5×5 kernel on a map of 14 rows then takes 20 products where it took 50. Along the rows the
    convolution stays direct, and skips the padding. The transforms round about as little as a direct sum.
    """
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
    products = _TapProducts.apply(factors, taps, spans, columns * samples)
    return _channels_last((to_output @ products.flatten(1)).view(-1, columns, samples, outputs), bias)


def convolution_by_taps(x: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any) -> Tensor:
    """`conv2d` as one matrix product for each tap, over only the positions at which the tap meets the map.

    On a 2×2 map, that is 16 of a 3×3 kernel's 36. The weight is copied unless it is `tap_major`.
    """
    samples, channels, height, width = x.shape
    met, sums, counts, size = _pairs((height, width), tuple(weight.shape[2:]), stride, padding, x.dtype)
    parts = [slice(start * samples, end * samples) for start, end in pairwise(accumulate(counts, initial=0))]
    inputs = (met @ x.permute(2, 3, 0, 1).reshape(height * width, -1)).view(1, -1, channels)
    taps = weight.permute(2, 3, 0, 1).contiguous().view(-1, 1, len(weight), channels)
    products = _TapProducts.apply(inputs, taps, list(zip(parts, parts, strict=True)), inputs.shape[1])
    return _channels_last((sums @ products.view(len(met), -1)).view(*size, samples, -1), bias)


def tap_major(weight: Tensor) -> Tensor:
    """The same shape and values, with each tap's matrix in one piece of memory."""
    return weight.permute(2, 3, 0, 1).contiguous().permute(2, 3, 0, 1)


@lru_cache(maxsize=256)
@torch.inference_mode(False)
def joins(size: tuple[int, int], kernel: tuple[int, int], stride: Any, padding: Any, dtype: torch.dtype) -> Tensor:
    """[tap, input position, output row, output column]: 1 where the tap joins the two positions."""
    impulses, taps = (torch.eye(h * w, dtype=dtype).view(-1, 1, h, w) for h, w in (size, kernel))
    with torch.autocast("cpu", enabled=False):
        return torch.conv2d(impulses, taps, None, stride, padding).transpose(0, 1).contiguous()


def _channels_last(result: Tensor, bias: Tensor | None) -> Tensor:
    """From [rows, columns, samples, channels]."""
    result = result.permute(2, 0, 1, 3).contiguous()
    return (result if bias is None else result + bias).permute(0, 3, 1, 2)


class _TapProducts(torch.autograd.Function):
    """Σ over the taps of factors[:, met] @ tapᵀ, at the rows that each reaches.

    It sums in place, where autograd would fill a tensor for each slice. The gradient is itself differentiable.
    """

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
        for tap, (reached, met) in enumerate(context.spans):
            if by_factors is not None:
                by_factors[:, met].baddbmm_(gradient[:, reached], taps[tap])
            if by_taps is not None:
                by_taps[tap].baddbmm_(gradient[:, reached].mT, factors[:, met], beta=0)
        return by_factors, by_taps, None, None


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _pairs(*convolution: Any) -> tuple[Tensor, Tensor, list[int], torch.Size]:
    """The matrices from inputs to joined pairs and from pairs to outputs, each tap's pairs, and the output's size."""
    joined = joins(*convolution)
    taps, inputs, outputs = joined.flatten(2).nonzero().t()
    met, reached = (torch.eye(n, dtype=joined.dtype) for n in joined.flatten(2).shape[1:])
    return met[inputs], reached[:, outputs], taps.bincount(minlength=len(joined)).tolist(), joined.shape[2:]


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
