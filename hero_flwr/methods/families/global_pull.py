def global_pull(lam: float) -> float:
    """q, by which a half-personal model v follows the global w: its gradient gains q·(v − w)."""
    return (1 - lam) / (2 * lam)
