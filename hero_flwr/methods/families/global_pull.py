"""The strength with which Re-Fed+ and FedSSI pull a client's personal model toward the global one.

It is q = (1 − λ)/(2λ) for the setting λ, so λ = 1 is no pull, and a λ near 0 holds the model at the global weights.
"""


def global_pull(lam: float) -> float:
    """q, by which a half-personal model v follows the global w: its gradient gains q·(v − w)."""
    return (1 - lam) / (2 * lam)
