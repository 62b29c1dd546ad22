"""The noise that LGA's server adds to features before it scores a candidate teacher on them.

It is standard normal noise n with a scale for each feature, and is drawn again while it is longer than a bound.
"""

import numpy as np

MAX_REDRAWS = 20


def bounded_noise(scales: np.ndarray, count: int, bound: float, rng: np.random.Generator) -> np.ndarray:
    """Rows scales ⊙ n with ‖row‖² ≤ bound. One that is still too long after its redraws is scaled onto the bound."""
    noise = scales * rng.standard_normal((count, len(scales)))
    for _ in range(MAX_REDRAWS):
        long = np.square(noise).sum(1) > bound
        noise[long] = scales * rng.standard_normal((long.sum(), len(scales)))
    lengths = np.square(noise).sum(1)
    noise[lengths > bound] *= np.sqrt(bound / lengths[lengths > bound, None])
    return noise
