"""ε from Opacus's Rényi accountant, at its default orders."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from hero_flwr.errors import InputError
from hero_flwr.training.record_privacy import Release

Spending = Mapping[int | None, Sequence[Release]]
"""A run's releases by task. A record is in one task, so only the costliest counts. None stands for all samples."""
LEAST_NOISE, MOST_NOISE = 1e-3, 1e5


def opacus() -> Any:
    try:
        from opacus.accountants import rdp
    except ImportError as error:
        raise InputError(
            f"Differential privacy needs opacus, which cannot be imported ({error}). "
            "Install the privacy extra: run `pip install '.[privacy]'` in hero_flwr's folder."
        ).shareable() from None
    return rdp


def epsilon(runs: Iterable[Spending], delta: float) -> float:
    """Of all these runs together."""
    costs = [np.max([_renyi(releases) for releases in run.values()], axis=0) for run in runs if any(run.values())]
    if not costs:
        return 0.0
    with warnings.catch_warnings(action="ignore"):  # that more orders might give a smaller ε
        found, _ = opacus().privacy_analysis.get_privacy_spent(orders=_orders(), rdp=sum(costs), delta=delta)
    return max(0.0, float(found))


def noise_for(target: float, delta: float, releases: Callable[[float], Sequence[Release]]) -> float:
    """The noise, to four digits, under which `releases` of that noise spend just under `target`."""
    from scipy.optimize import brentq

    def excess(log_noise: float) -> float:
        return math.log((epsilon([{None: releases(math.exp(log_noise))}], delta) + 1e-12) / target)

    require_reachable(target, delta)
    direction = 1 if excess(0) > 0 else -1
    edge = 0.0
    while direction * excess(edge + direction) > 0:
        edge += direction
        if not LEAST_NOISE < math.exp(edge) < MOST_NOISE:
            if direction < 0:
                return math.exp(edge)
            raise InputError(f"privacy.epsilon={target:g} is too small for so many steps. Raise it.").shareable()
    root = brentq(excess, edge, edge + direction, xtol=1e-4)
    return float(f"{math.exp(root + 7e-4):.4g}")


def require_reachable(target: float, delta: float) -> None:
    least = epsilon([{None: [Release(1.0, MOST_NOISE, 1)]}], delta)
    if target <= 1.01 * least:
        raise InputError(
            f"privacy.epsilon={target:g} is below what the accountant can show at privacy.delta={delta:g}. "
            f"Set it above {1.02 * least:.3g}."
        ).shareable()


def _orders() -> list[float]:
    return list(opacus().RDPAccountant.DEFAULT_ALPHAS)


def _renyi(releases: Sequence[Release]) -> np.ndarray:
    steps = Counter[tuple[float, float]]()
    for release in releases:
        steps[release.sample_rate, release.noise] += release.steps
    return sum((count * _of_one_step(*key) for key, count in steps.items()), np.zeros(len(_orders())))


@lru_cache(maxsize=4096)
def _of_one_step(sample_rate: float, noise: float) -> np.ndarray:
    return opacus().privacy_analysis.compute_rdp(q=sample_rate, noise_multiplier=noise, steps=1, orders=_orders())
