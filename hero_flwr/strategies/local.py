from hero_flwr.config import Settings
from hero_flwr.strategies.base import Strategy


class Local(Strategy[Settings]):
    """Tells each participant to train, and sends and keeps nothing."""
